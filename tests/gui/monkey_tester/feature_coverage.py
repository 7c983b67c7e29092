"""Counts of the features that a random run reached, read from the project and from displayed results."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path

from regstudio.data.formula.terms import has_smooth_terms
from regstudio.data.readers import ReadOptions
from regstudio.data.samples import SAMPLES
from regstudio.data.source_files import list_original_tables
from regstudio.data.tables.append import AppendRows
from regstudio.engine.request import Request, get_role_values
from regstudio.engine.roles import ROLES
from regstudio.gui.dialogs.report_dialog import ReportDialog
from regstudio.gui.panels.predict.batch_prediction import BatchPredictionPage
from regstudio.gui.panels.predict.calibration import CalibrationPage
from regstudio.gui.panels.predict.evaluation import EvaluationPage
from regstudio.gui.panels.predict.single_prediction import SinglePredictionPage
from regstudio.gui.panels.result.effects_controls import TERM_TESTS
from regstudio.models.curves.gallery import find_gallery_curve
from regstudio.models.curves.settings import AUTO_EQUATION, get_equation_text
from regstudio.report.document import Table

_COUNTED_CALL = re.compile(r"\b(lag|diff|rolling_mean|trend|season|fourier)(?:_sin)?\(")
_SUGGESTION_BY_UNDO_LABEL = {
    "Fit a mixed model": "subjects",
    "Fit it as a count": "counts",
    "Analyse survival": "survival",
}


class FeatureCoverage:
    """Counts features, which are named "group: name", once per run, table or result that has them."""

    def __init__(self, expected_features):
        self._expected_features = list(expected_features)
        self.counts = Counter(dict.fromkeys(self._expected_features, 0))
        self._attempt_counts, self._seen_keys = Counter(), set()

    def choose_rarest_feature(self, rng):
        """Return an expected feature. Attempts count too, so an unreachable one cannot starve the others."""
        feature = min(
            self._expected_features,
            key=lambda name: 2 * self.counts[name] + self._attempt_counts[name] + rng.random(),
        )
        self._attempt_counts[feature] += 1
        return feature

    def record_session(self, session):
        project = session.project
        for run in project.runs:
            if (run.id, run.request.threshold) not in self._seen_keys:
                self._seen_keys.add((run.id, run.request.threshold))
                self._count_features(run.id, _iter_run_features(run))
        if project.dataset is not None:
            self._count_features(id(project.dataset), _iter_source_features(project.dataset))
        if project.forecast is not None:
            self._count_features(id(project.forecast), _iter_forecast_features(project.forecast))
        if kind := _SUGGESTION_BY_UNDO_LABEL.get(session.history.undo_label):
            self._count_features(id(project.draft), [f"Accepted suggestions: {kind}"])

    def record_forecast_suggestion(self):
        self.counts["Accepted suggestions: series"] += 1

    def record_window(self, window):
        if not window.signals.jobs.is_idle:
            return
        for dialog in window.findChildren(ReportDialog):
            self._count_features((id(dialog), dialog.banner.text), _iter_report_features(dialog))
        run, workspace = window.session.run, window.workspace
        if run and (iter_features := _FEATURE_ITERATORS_BY_TAB.get(workspace.current_tab)):
            panel = workspace.pages[workspace.current_tab].panel
            self._count_features(run.id, iter_features(panel) if panel else ())

    def format_counts(self):
        pairs = sorted((*feature.split(": ", 1), count) for feature, count in self.counts.items())
        lines = [
            f"{group}: {', '.join(f'{name} {count}' for _, name, count in entries)}"
            for group, entries in groupby(pairs, lambda entry: entry[0])
        ]
        unreached = [feature for feature in self._expected_features if not self.counts[feature]]
        total_count = len(self._expected_features)
        lines.append(f"Reached {total_count - len(unreached)} of {total_count} features.")
        return "\n".join([*lines, *(f"Not reached: {feature}" for feature in unreached)])

    def _count_features(self, key, features):
        for feature in features:
            if (key, feature) not in self._seen_keys:
                self._seen_keys.add((key, feature))
                self.counts[feature] += 1


def _select_features(group, conditions):
    return [f"{group}: {name}" for name, is_present in conditions.items() if is_present]


def _iter_run_features(run):
    request, encoders = run.request, run.pipeline.design.encoders.values()
    yield f"Models: {request.model}"
    yield f"Target types: {'count' if request.target_type == 'count' else run.target_type}"
    yield from (f"Roles: {role.field}" for role in ROLES if get_role_values(request, role))
    yield from (f"Steps: {step.kind}" for step in request.steps)
    yield from (f"Terms: {name}" for name in _COUNTED_CALL.findall(repr(request)))
    if request.model == "glm" and "family" in request.params:
        yield f"GLM families: {request.params['family']}"
    if any(column.missing_count for column in run.dataset.columns):
        yield f"Incomplete rows: {request.na_action}"
    if run.spec.tags.has_equation:
        equation = get_equation_text(request.params)
        kind = "auto" if equation == AUTO_EQUATION else "gallery" if find_gallery_curve(equation) else "typed"
        has_groups = any(encoder.levels for encoder in encoders)
        yield from _select_features(
            "Curves", {kind: True, "per group": has_groups, "fixed": request.params.get("fixed")}
        )
    yield from _select_features(
        "Terms",
        {
            "smooth": has_smooth_terms(request.terms),
            "spreadsheet formula": any(
                step.kind == "compute" and "atan(" in str(step) for step in request.steps
            ),
            "random slope": any(term.slopes for term in request.random_terms),
            "nested subjects": any(len(term.columns) > 1 for term in request.random_terms),
            "target encoding": any(encoder.level_effects for encoder in encoders),
            "date cycles": any(encoder.periods for encoder in encoders),
        },
    )
    yield from _select_features(
        "Runs",
        {
            "binary nonlinear model": run.target_type == "binary" and not run.spec.tags.is_linear,
            "metric": request.metric,
            "threshold": request.threshold != Request().threshold,
            "refit on a later file": run.previous_run_id,
            "ensemble of a comparison": run.comparison_id and request.model == "ensemble",
            "tuned": run.search,
        },
    )


def _iter_source_features(dataset):
    source = dataset.source
    yield from (f"Samples: {sample.id}" for sample in SAMPLES if sample.title == source.name)
    if source.recipe:
        yield f"Table operations: {source.recipe.kind}"
        origins = [table.source for table in list_original_tables(dataset)]
        if source.recipe.kind == AppendRows.kind:
            paths = {origin.path for origin in origins}
            has_sheets = len({origin.reader_metadata.get("sheet") for origin in origins}) > 1
            is_directory = all(path and Path(path).parent.name == "months" for path in paths)
            yield from _select_features(
                "Table operations",
                {"stacked sheets": len(paths) == 1 and has_sheets, "stacked directory": is_directory},
            )
    elif source.path:
        yield f"Formats: {Path(source.path).suffix}"
        options, defaults = vars(ReadOptions(**source.options)), vars(ReadOptions())
        yield from (f"Read options: {name}" for name in options if options[name] != defaults[name])


def _iter_forecast_features(forecast):
    yield f"Forecasts: {'per group' if len(forecast.series) > 1 else 'single'}"
    yield from _select_features("Forecasts", {"scenario": forecast.request.features})


def _iter_report_features(dialog):
    if dialog.banner.isVisible() and dialog.banner.property("tone") == "good":
        kind = "forecast" if dialog.forecast else "brief" if dialog.form.options.brief else "full"
        yield from (f"Exported reports: {name}" for name in (kind, dialog.format.value))


def _iter_result_features(panel):
    yield from (f"Check warnings: {check.id}" for check in panel.checks_card.checks if check.level == "warn")
    if (section := panel.sections.get(key := panel.pill_bar.value)) and section.displayed_key:
        yield f"Result sections: {key}"
        controls = panel.effects_header.controls
        if controls.isVisible():
            yield from _select_features(
                "Effects",
                {
                    "one predictor": isinstance(controls.term.value, str),
                    "by group": controls.by.value,
                    "term tests": controls.term.value == TERM_TESTS,
                },
            )


def _iter_prediction_features(panel):
    page, inputs = panel.get_page(panel.views.value), panel.session.project.prediction_inputs
    if not page.isVisible():
        return
    match page:
        case EvaluationPage() if page.evaluation:
            yield "Predictions: check on a later file"
        case CalibrationPage() if any(isinstance(block, Table) for block in page.results.blocks):
            yield "Predictions: calibration"
        case BatchPredictionPage() if page.result:
            yield from _select_features("Predictions", {"many rows": True, "label": inputs.label_column})
        case SinglePredictionPage() if page.prediction_card.bounds.text() or page.context.times:
            run = page.context.run
            yield from _select_features(
                "Predictions",
                {
                    f"{inputs.method} interval": True,
                    "survival times": page.context.times,
                    "row weight": inputs.typed_values.get(run.request.weights),
                },
            )


_FEATURE_ITERATORS_BY_TAB = {"result": _iter_result_features, "predict": _iter_prediction_features}
