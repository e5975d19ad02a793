from collections.abc import Sequence

from cudrv.kernels._rules import Rule
from cudrv.kernels.parameter_names import ParameterNames

def packed_number(rule: Rule, value: object) -> bytes: ...

class Packer:
    display_name: str
    names: ParameterNames
    rules: tuple[Rule, ...]
    @property
    def offsets(self) -> list[int]: ...
    def __init__(
        self,
        display_name: str,
        rules: Sequence[Rule],
        names: ParameterNames,
        texture_reads: dict[tuple[int, int] | None, tuple[str, ...]],
    ) -> None: ...
