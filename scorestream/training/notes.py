"""What the modeller should know about a training run."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Warnings call for a decision. `left_out` has the reason for each column that is not used."""

    messages: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def tell(self, message: str) -> None:
        self.messages.append(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out[name] = reason

    def add(self, other: "Notes") -> None:
        self.messages += other.messages
        self.warnings += other.warnings
        self.left_out |= other.left_out
