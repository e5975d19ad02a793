"""Reading the user's headers ahead of NVRTC, so that it compiles exactly the text that the cache's key covers.

Every include is followed, whatever `#if` it is under. One that is found is rewritten to the header's full name, by
which NVRTC gets the cleaned text from memory. So a new file that shadows a header changes the text that includes it.
"""

import os
import re
from collections.abc import Iterator, Sequence

from cudrv.compiler import options, source
from cudrv.compiler.recipe import SOURCE, Recipe, absolute
from cudrv.errors import CompileError

# The first group is the name in a plain include. The second is any other way of reaching for a file.
_REACH = rb"""(?mx) (?: ^[ \t]*\#[ \t]*include | __has_include[ \t]*\( ) [ \t]* ( <[^>\n]+> | "[^"\n]+" )
    | (?: defined[ \t(]* | def[ \t]+ | \#[ \t]*endif[ \t/*!]* ) __has_include
    | ( (?: (?:^|\*/) [ \t\f\v]* (?:\#|%:|\?\?=) | \*/ ) [ \t\f\v]* include | __has_include )"""
_RAW_STRING = rb'(?s)R"([^()\\\s]{0,16})\(.*?\)\1"'
_NAMED_BY_MACRO = rb"(?m)^[ \t]*#[ \t]*include[ \t]+(\w+)"
_UNSURE = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b"??/")


def gather(recipe: Recipe, toolkit: Sequence[str]) -> tuple[Recipe, bool]:
    """`recipe` with its headers inside, and whether that is sure to be all that it needs beyond `toolkit`'s folders."""
    given = list(options.normalised(recipe.options))
    folders = [absolute(path) for kind, path in given if kind == options.FOLDER]
    walk = _Walk(recipe, [folder for folder in folders if folder not in toolkit])
    spelt = [
        f"{kind}={absolute(text) if kind == options.FOLDER else walk.find(text, '', True) or text}" if kind else text
        for kind, text in given
    ]
    pieces = [(name, kind, walk.rewrite(name, data) if kind == SOURCE else data) for name, kind, data in recipe.pieces]
    main = walk.rewrite(recipe.name, recipe.source)
    walk.finish()
    sure = (
        walk.sure
        and all(kind or options.is_pure(text) for kind, text in given)
        and not any(word.decode() in option for word in _UNSURE for option in recipe.options)
        and not any(_shadows(folder, theirs) for folder in walk.folders for theirs in toolkit)
    )
    if not sure and not walk.mended:
        return recipe, False
    return Recipe(recipe.name, main, tuple(spelt), walk.headers, recipe.instances, tuple(pieces)), sure


def _shadows(ours: str, theirs: str) -> bool:
    """Whether a file under `ours` would replace one that the toolkit's own headers may include."""
    try:
        names = set(os.listdir(ours)).intersection(os.listdir(theirs))
    except OSError:
        return os.path.isfile(ours) and os.path.isfile(theirs)
    return any(_shadows(os.path.join(ours, name), os.path.join(theirs, name)) for name in names)


def _reaches(text: bytes) -> Iterator[re.Match[bytes]]:
    # The pattern is slow, so it sees only the lines that can match.
    end = 0
    while (word := text.find(b"include", end)) >= 0:
        start, end = text.rfind(b"\n", 0, word) + 1, text.find(b"\n", word) + 1 or len(text)
        yield from re.compile(_REACH).finditer(text, start, end)


class _Walk:
    def __init__(self, recipe: Recipe, folders: list[str]) -> None:
        self.folders = folders
        self.headers = dict(recipe.headers)
        self.sure = True
        self.mended = False
        """Whether NVRTC could not have read some header as it is saved."""
        self._recipe = recipe
        self._looks_beside = not options.has(recipe.options, "no-source-include")
        self._waiting = list(self.headers)

    def finish(self) -> None:
        self._rewrite_waiting()
        if not self.sure:
            self._follow_macros()
            self._rewrite_waiting()

    def _rewrite_waiting(self) -> None:
        while self._waiting:
            name = self._waiting.pop()
            self.headers[name] = self.rewrite(name, self.headers[name])

    def rewrite(self, name: str, text: bytes) -> bytes:
        joined = text.replace(b"\\\n", b"")
        if any(word in joined for word in _UNSURE):
            self.sure = False
        reaches = list(_reaches(text))
        if joined != text and [match[0] for match in _reaches(joined)] != [match[0] for match in reaches]:
            self.sure = False
        strings = [range(*match.span()) for match in re.finditer(_RAW_STRING, text)] if b'R"' in text else []
        parts, end = [], 0
        for match in reaches:
            if match[2] or any(match.start() in string for string in strings):
                self.sure = False
            elif match[1]:
                spelt = os.fsdecode(match[1][1:-1])
                found = self.find(spelt, os.path.dirname(name), match[1].startswith(b'"'))
                if found and found != spelt:
                    parts += [text[end : match.start(1)], b'"%s"' % os.fsencode(found)]
                    end = match.end(1)
        return b"".join([*parts, text[end:]])

    def find(self, spelt: str, beside: str, quoted: bool) -> str | None:
        """The name in `headers` of the header that NVRTC would take, unless it is the toolkit's or missing."""
        if spelt in self.headers:
            return spelt
        places = [beside] if os.path.isabs(spelt) or (quoted and self._looks_beside) else []
        for folder in (*places, *self.folders):
            # Sources that were written on Windows have backslashes.
            path = os.path.join(folder, spelt.replace("\\", "/"))
            if os.path.isfile(path):
                self.mended |= "\\" in spelt
                return self._take(absolute(path))
            if os.path.normpath(path) in self.headers:
                return os.path.normpath(path)
            if os.path.exists(path) and not os.path.isdir(path):
                self.sure = False
        return None

    def _take(self, path: str) -> str | None:
        if any(part in path for part in ('"', "\\", "\n", "*/")):
            self.sure = False
            return None
        if path not in self.headers:
            try:
                saved = source.read(path)
                self.headers[path] = source.clean(saved, path)
                self.mended |= self.headers[path] != saved.replace(b"\r\n", b"\n")
            except (CompileError, OSError) as error:
                # It may be under an #if that is false.
                message = str(error).replace('"', "'").replace("\n", " ")
                self.headers[path], self.mended = b'#error "%s"\n' % os.fsencode(message), True
            self._waiting.append(path)
        return path

    def _follow_macros(self) -> None:
        """Clean the headers of `#include MACRO`, where the macro is defined as a plain name."""
        texts = [*self._recipe.sources(), *self.headers.items()]
        definitions = b"\n".join([*(text for _, text in texts), *map(os.fsencode, self._recipe.options)])
        for name, text in texts:
            for macro in re.findall(_NAMED_BY_MACRO, text):
                for value in re.findall(rb'(?:define[ \t]+|-D)%s[ \t=]+(<[^>\n]+>|"[^"\n]+")' % macro, definitions):
                    spelt = os.fsdecode(value[1:-1])
                    if found := self.find(spelt, os.path.dirname(name), value.startswith(b'"')):
                        self.headers.setdefault(spelt, b'#include "%s"\n' % os.fsencode(found))
