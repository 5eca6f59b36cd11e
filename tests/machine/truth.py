"""A plain model of what a workspace knows of each image. It shares no code with gunset.

A box is a class and one of twelve cells of a grid, so two boxes either coincide or do not touch.
"""

from dataclasses import dataclass, field

CLASSES = ("gun", "person", "knife")


@dataclass
class Answer:
    call: int
    command: str
    by_model: bool
    name: str
    cells: frozenset
    seen: frozenset
    in_doubt: bool = False


@dataclass
class Edit:
    call: int
    decision: int
    name: str
    cell: int
    draws: bool


@dataclass
class Known:
    """`imported` holds its source's gun boxes, or is None if it has no label file."""

    source: str
    file: str
    imported: frozenset | None
    lost_a_row: bool = False
    answers: list = field(default_factory=list)
    edits: list = field(default_factory=list)
    present: bool = True
    rejected: bool = False
    private: bool = False
    removed: bool = False

    def of_class(self, name):
        """Return the class's cells, who looked for it, and whether its source has boxes that they never saw."""
        cells, author, in_doubt = self._unedited(name)
        since = max((a.call for a in self.answers if (a.name, a.by_model) == (name, False)), default=-1)
        for edit in self.edits:
            if edit.name == name and edit.call > since:
                cells = cells | {edit.cell} if edit.draws else cells - {edit.cell}
        return cells, author, in_doubt

    def _unedited(self, name):
        imported = (self.imported or frozenset()) if name == "gun" else frozenset()
        people, models = ([a for a in self.answers if (a.name, a.by_model) == (name, by)] for by in (False, True))
        if people:
            unseen = imported.difference(people[-1].cells, *(answer.seen for answer in people))
            unseen -= {edit.cell for edit in self.edits if edit.name == name and not edit.draws}
            return people[-1].cells | unseen, "person", bool(unseen) or people[-1].in_doubt
        if name == "gun" and self.imported is not None and not self.lost_a_row:
            return imported, "import", False
        return (imported | models[-1].cells, "model", False) if models else (imported, None, False)

    def boxes(self, classes):
        return {(name, cell) for name in classes for cell in self.of_class(name)[0]}

    def in_doubt(self, classes):
        return any(self.of_class(name)[2] for name in classes)

    def is_usable(self, classes):
        return all(self.of_class(name)[1] for name in classes) and not self.in_doubt(classes)

    def hear(self, call, command, drawn, classes, by_model=False):
        """Take someone's cells for some classes. What only repeats what is known is no answer."""
        in_doubt, now = self.in_doubt(classes), {name: self.of_class(name) for name in drawn}
        for name, cells in drawn.items():
            known, author, _ = now[name]
            if by_model:
                is_news = author is None or (author == "model" and cells != known)
            else:
                is_news = author in (None, "model") or cells != known or in_doubt
            if is_news:
                self.answers.append(Answer(call, command, by_model, name, cells, known))
