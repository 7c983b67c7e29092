"""Type III tests: each term is adjusted for all others, with categories coded to sum to zero."""

from dataclasses import dataclass, fields, replace

from regstudio.core.arrays import Array, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.engine.inference.anova import TermTests, compute_term_tests, evaluate_term_tests
from regstudio.engine.inference.multiple_imputation import is_pooled
from regstudio.engine.preprocessing.factor_encoder import FactorEncoder
from regstudio.engine.run import Run, cache_per_run


@dataclass(frozen=True, slots=True)
class _SumToZeroEncoder(FactorEncoder):
    """Subtracts 1 / k from each contrast column, which spans the same space as R's `contr.sum`."""

    def encode_column(self, column: Column, rows: Ints | slice, full_rank: bool) -> list[Array]:
        columns = FactorEncoder.encode_column(self, column, rows, full_rank)
        return columns if full_rank else [values - 1 / len(self.levels) for values in columns]


@cache_per_run
def compute_type_three_tests(run: Run, task: Task) -> TermTests | None:
    """Return the tests, or None if the model has none. Raise InputError if an interaction has empty cells.

    A term that interacts with a number is tested where that number is 0.
    """
    type_two_tests, design = compute_term_tests(run, task.create_subtask(0, 0.4)), run.pipeline.design
    # Pooled tests cover only terms that no interaction contains, for which both types agree.
    if type_two_tests is None or is_pooled(run):
        return type_two_tests
    if not any(term.is_categorical and len(term.factors) > 1 for term in design.terms):
        return evaluate_term_tests(run, task.create_subtask(0.4, 1), is_type_three=True)
    find_aliasing = run.spec.find_aliasing
    if aliasing := find_aliasing and find_aliasing(lambda: run.training_data, run.fitted, task):
        raise InputError(
            f"Type III tests are not estimable, because '{aliasing.term_names[0]}' has aliased coefficients, "
            "as when a combination of levels has no rows. Use type II tests.",
            code="invalid_option",
        )
    encoders = {
        text: _SumToZeroEncoder(**{field.name: getattr(encoder, field.name) for field in fields(encoder)})
        if encoder.levels
        else encoder
        for text, encoder in design.encoders.items()
    }
    pipeline = replace(run.pipeline, design=replace(design, encoders=encoders))
    data = run.context.build_training_data(pipeline)
    fitted = run.spec.fit(data, run.spec.complete_params(run.refit_params), task.create_subtask(0.4, 0.6))
    recoded = replace(run, pipeline=pipeline, fitted=fitted, cache={"problem": data})
    return evaluate_term_tests(recoded, task.create_subtask(0.6, 1), is_type_three=True)
