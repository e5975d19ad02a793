"""Finding a module's kernel by name, and compiling the instances that its binary lacks."""

from collections.abc import Sequence

from cudrv.compiler.binaries.binary import Entry, Template
from cudrv.compiler.request import Wanted
from cudrv.compiler.types import symbols
from cudrv.compiler.types.ctype import format_signature
from cudrv.errors import CompileError
from cudrv.kernels.argument_types import types_of
from cudrv.kernels.kernel import Kernel
from cudrv.kernels.kernel_family import KernelFamily
from cudrv.kernels.program import LOADED, Program

_MOST_LISTED = 50


class KernelLookup:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._by_name: dict[tuple[str, str | None], Kernel] = {}
        self._by_symbol: dict[tuple[str, str, str | None], Kernel] = {}
        self._index: tuple[object, dict[str, list[Entry]]] = None, {}

    def kernel(self, name: str, signature: str | None) -> Kernel:
        if (name, signature) not in self._by_name:
            self._by_name.setdefault((name, signature), self._find(name, signature))
        return self._by_name[name, signature]

    def entries(self, name: str) -> list[Entry]:
        """Return the kernels in the module's binary that have this name, alias or symbol."""
        if self._index[0] is not (binary := self.program.first):
            index: dict[str, list[Entry]] = {}
            for entry in binary.entries:
                keys = {symbols.stable(entry.symbol), entry.symbol, entry.alias, symbols.canonical(entry.name)}
                # A bundle cannot make instances, so a template's name chooses among those that it has.
                if binary.templates and self.program.fixed_arch == LOADED:
                    keys.add(symbols.split_arguments(symbols.canonical(entry.name))[0])
                for key in keys:
                    index.setdefault(key, []).append(entry)
            self._index = binary, index
        return self._index[1].get(symbols.canonical(name), []) if name else []

    def templates(self, name: str) -> list[Template]:
        """Return the kernel templates that could take the template arguments in `name`."""
        if self.program.fixed_arch == LOADED:
            return []
        template, arguments = symbols.split_arguments(symbols.canonical(name))
        count = symbols.count_arguments(arguments or "")
        return [each for each in self.program.first.templates if each.name == template and each.takes(count)]

    def saved_templates(self, name: str) -> list[Template]:
        """Return the templates that had this bare name in a bundle's source."""
        templates = self.program.first.templates if self.program.fixed_arch == LOADED else ()
        return [each for each in templates if each.name == symbols.canonical(name)]

    def _find(self, name: str, signature: str | None) -> Kernel:
        if not isinstance(name, str):
            raise TypeError(f"a kernel's name is a string, got {type(name).__name__}")
        entries, templates = self.entries(name), self.templates(name)
        is_bare = symbols.split_arguments(name)[1] is None
        is_open = (is_bare and templates) or (signature is None and self.saved_templates(name))
        if len({entry.symbol for entry in entries}) == 1 and not is_open:
            return self._kernel(entries[0], self.program, signature)
        if signature is not None and (entries or len(templates) > 1):
            return self._overload(name, signature, entries)
        if entries or (templates and not self._names_one_instance(name, templates)):
            if signature is not None:
                return self._overload(name, signature, ())
            return KernelFamily(symbols.checked_name(name), self)
        exact = symbols.with_parameters(name) or name
        if not self._is_in_source(exact):
            raise self._no_such_kernel(name)
        program = self.program.with_only(Wanted(symbols.checked_name(exact)))
        if not program.first.entries:
            raise CompileError(f"{self.program.request.name} declares {name}, but does not define it as a kernel")
        return self.instance(program.first.entries[0], program, signature)

    def _names_one_instance(self, name: str, templates: Sequence[Template]) -> bool:
        """Return True if `name` leaves nothing to choose or deduce. Template parameters with defaults take those."""
        arguments = symbols.split_arguments(name)[1]
        return len(templates) == 1 and symbols.count_arguments(arguments or "") >= templates[0].settled_by

    def _overload(self, name: str, signature: str, entries: Sequence[Entry]) -> Kernel:
        from cudrv.compiler.types.declared import parse_signature

        wanted = format_signature(parse_signature(signature))
        for entry in entries:
            if format_signature(types_of(entry)) == wanted:
                return self._kernel(entry, self.program, None)
        if self.templates(name):
            return self.kernel(f"{name}({signature})", None)
        listed = "; ".join(f"({format_signature(types_of(entry))})" for entry in entries)
        raise ValueError(f"{self.program.request.name} has no kernel {name}({signature}); its overloads take {listed}")

    def _is_in_source(self, name: str) -> bool:
        """Return True if the source may define this instance or overload, so that it is worth compiling."""
        kernel, parameters = symbols.split_parameters(name.strip())
        template, arguments = symbols.split_arguments(symbols.canonical(kernel))
        binary, request = self.program.first, self.program.request
        if self.program.fixed_arch == LOADED:
            return False
        if any(each.name == template for each in binary.templates) or (parameters is not None and self.entries(kernel)):
            return True
        # Scanning the source can miss a template, and an old pickle lists none.
        word = template.rpartition("::")[2].encode(errors="replace")
        texts = request.source, *request.headers.values()
        return arguments is not None and not binary.templates and any(word in text for text in texts)

    def _no_such_kernel(self, name: str) -> ValueError:
        binary, module = self.program.first, self.program.request.name
        is_fixed = bool(binary.templates) and self.program.fixed_arch == LOADED
        names = list(dict.fromkeys(entry.name for entry in binary.entries))
        names += [] if is_fixed else [f"{template.name}<...>" for template in binary.templates]
        listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
        if is_fixed:
            listed = f"{listed or 'none'}. A bundle has only the instances that were made before it was saved"
        listed = listed or "none: it defines no __global__ function"
        return ValueError(f"{module} has no kernel {name!r}; it has {listed}")

    def instance(self, entry: Entry, later: Program, signature: str | None = None) -> Kernel:
        """Return a kernel of the program `later`, which was compiled from the module's source after the module."""
        stable = symbols.stable(entry.symbol)
        if not self.entries(stable) and (variables := later.first.variables):
            # `later` has its own copies of the variables, so the instance must be compiled into the module itself.
            name = self._exact_name(entry)
            if not self.program.add_instance(name) and not self.entries(stable):
                variable = symbols.with_parameters(variables[0].name) or variables[0].name
                raise CompileError(
                    f"{entry.name} uses the variable {variable}, and {self.program.request.name} is loaded "
                    f"already, so the two could not share it. Compile it with instances=[{name!r}]."
                )
        if own := self.entries(stable):
            return self._kernel(own[0], self.program, signature)
        return self._kernel(entry, later, signature)

    def _exact_name(self, entry: Entry) -> str:
        """Return the name by which `instances=` would make this instance."""
        return (symbols.with_parameters(entry.symbol) if len(self.templates(entry.name)) > 1 else None) or entry.name

    def later_instances(self) -> list[str]:
        """Return the names of the instances that have been handed out, and are not in the module's own binary."""
        used = {(kernel._program, kernel._symbol) for kernel in self._by_symbol.copy().values()}
        entries = [entry for program, symbol in used for entry in program.first.entries if entry.symbol == symbol]
        return sorted({self._exact_name(entry) for entry in entries if not self.entries(symbols.stable(entry.symbol))})

    def _kernel(self, entry: Entry, program: Program, signature: str | None) -> Kernel:
        # Two linked sources may each have a private kernel with the same stable symbol.
        exact = entry.symbol if program.request.link_inputs else ""
        key = symbols.stable(entry.symbol), exact, signature
        if key not in self._by_symbol:
            self._by_symbol.setdefault(key, Kernel(entry, program, signature))
        return self._by_symbol[key]
