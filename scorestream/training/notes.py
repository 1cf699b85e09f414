"""What the modeller should know about a training run."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Warnings call for a decision. `left_out` has the reason for each column that is not used."""

    messages: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    information_values: dict[str, float | None] = field(default_factory=dict)
    """Of each column that could be binned, over its first bins."""

    def tell(self, message: str) -> None:
        if message not in self.messages:
            self.messages.append(message)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out[name] = reason

    def leave_out_unless_named(self, name: str, reason: str) -> None:
        self.leave_out(name, f"{reason}; name it in --features or --force to keep it")

    def add(self, other: "Notes") -> None:
        for message in other.messages:
            self.tell(message)
        for warning in other.warnings:
            self.warn(warning)
        self.left_out |= other.left_out
