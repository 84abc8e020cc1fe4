"""The shapes of a file that is only partly read.

Statements are read after those that they mention, so most answers are certain. In a recurrence, such as a layer that is
fed its own output, they are estimates. The parser then reads the file again with the shapes that it ended with.
"""

from collections.abc import Mapping
from dataclasses import replace

from rnngen.compiler.ir.types import Shape
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.draft import Draft
from rnngen.compiler.syntax.shapes.guesses import Guesser
from rnngen.compiler.syntax.shapes.inference import Inference
from rnngen.compiler.syntax.tree import Expr, names_read
from rnngen.errors import ModelError


class Foresight:
    def __init__(self, draft: Draft, assumed: Mapping[str, Shape], guesser: Guesser) -> None:
        """`assumed` stands in for the names that are not yet read."""
        self.draft, self.assumed, self.guesser = draft, assumed, guesser
        self.shapes: dict[str, Shape] = {}
        self.answers: dict[Expr, Shape] = {}
        self.is_estimating = False
        self.misfit: ModelError | None = None  # the first operation that certainly fails; what follows may be its doing
        self.objections: list[ModelError] = []  # to estimates

    def shape(self, value: Expr) -> Shape:
        parts = postorder([value], lambda part: () if part in self.answers else part.args)
        reads = [part.reads for part in parts if part.reads and part not in self.answers]
        needed = postorder(reads, lambda name: () if name in self.shapes else names_read(self.draft.values_of(name)))
        inference = self._inference(needed)
        for group in inference.groups():
            inference.settle(group)
            inference.failures_in(inference.values_of(group))
            self._note_misfit(inference)
        self.shapes |= inference.shapes
        for part in parts:
            inference.parts[part] = self.answers[part] if part in self.answers else inference.own_shape(part)
        self._note_misfit(inference)
        self.answers[value] = inference.parts[value]
        return self.answers[value]

    def object_to(self, error: ModelError) -> None:
        """An answer is refused. An estimate may yet improve."""
        if not self.is_estimating:
            raise error
        self.objections.append(error)

    def corrected(self) -> Mapping[str, Shape] | None:
        """Once all is read: better shapes to assume, unless every answer has proved right."""
        if not self.is_estimating:
            return None
        final = Foresight(self.draft, {}, self.guesser)
        answers = {value: final.shape(value) for value in self.answers}
        return None if answers == self.answers else final.shapes

    def _inference(self, names: list[str]) -> Inference:
        draft = self.draft
        new = [name for name in names if name not in self.shapes]
        unread = [name for name in new if name in draft.unread]
        self.is_estimating |= bool(unread)
        known = {name: self.shapes[name] for name in names if name in self.shapes}
        known |= {name: self.assumed[name] for name in unread if name in self.assumed}
        known |= {name: draft.declarations[name].shape for name in new if name in draft.declarations}
        # Of a series whose equation is still to come, a boundary value is the best there is.
        equations = {name: own[0] for name in new if name not in known and (own := draft.equations_of(name))}
        inference = Inference(replace(draft.as_source(), declarations={}, equations=equations), self.guesser)
        inference.unknown = {name for name in unread if name not in known}
        inference.shapes |= dict.fromkeys(inference.unknown, ()) | known
        return inference

    def _note_misfit(self, inference: Inference) -> None:
        if inference.failures and not self.is_estimating and not self.misfit:
            self.misfit = ModelError(inference.failures[0].message, inference.failures[0].expr.span)
