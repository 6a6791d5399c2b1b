"""The sections that describe a model: a summary, its variance, components, loadings and bands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rasterpca.core.model import Model, component_names
from rasterpca.core.strips import Array
from rasterpca.io.model_file import source_name
from rasterpca.report.html import figures
from rasterpca.report.html.labels import MANY_BANDS, meanings, short_names
from rasterpca.report.html.layout import Key, Panel, Row
from rasterpca.report.html.pictures import stretch_of
from rasterpca.report.html.views import Views, shown_bands, shown_components
from rasterpca.report.section import MOST_ROWS, Column, Figure, Section, Table, number, percent


def model_sections(
    model: Model, views: Views | None = None, title: str = "", rebuilt_error: Array | None = None
) -> list[Section]:
    """`views` are None if there is to be no page."""
    meaning = meanings(model, range(1, min(MOST_ROWS, len(model.names)) + 1))
    return [
        _summary(model, title or model.method.title, meaning),
        _variance(model, meaning),
        Section("Components", [Figure(partial(_component_pictures, model, views))]),
        _loadings(model),
        Section(
            f"How the {model.method.variables} relate", [Figure(partial(_relations, model, views))]
        ),
        _bands(model, views, rebuilt_error),
    ]


def band_column(model: Model, heading: str = "Band") -> Column:
    return Column(heading, model.names, style="text")


def _summary(model: Model, title: str, meaning: list[str]) -> Section:
    analysis, count, shares = model.analysis, len(model.names), model.variance_ratio
    matrix = model.method.matrix
    if analysis.standardize:
        matrix = "correlation matrix" if model.method.is_orthonormal else f"standardized, {matrix}"
    headline = f"The first component holds {percent(shares[0])} of the {model.method.ranked_by}"
    if 1 < (enough := model.count(0.99)) < count:
        headline += f", and the first {enough} hold {percent(shares[:enough].sum())}"
    if not shares.any():
        headline = "No component stands above the noise"
    elif analysis.n_components == "auto":
        headline += f". The noise floor leaves {model.above_noise} of the {count}"
    what = f"{count} {model.method.variables}"
    text = " ".join([f"{what}, {model.moments.count:,} pixels, {matrix}.", *_settings(model)])
    if analysis.flips:
        text += f" The sign of PC{', PC'.join(map(str, analysis.flips))} is flipped."

    def key() -> Iterator[object]:
        yield Key(list(zip(map(percent, shares[:3]), meaning, strict=False)))
        if short_names(model.statistics.variables) != model.names:
            yield "Long names are shortened; the last table has them in full."

    values = {
        "model_id": model.id,
        "bands": model.names,
        "n_pixels": model.moments.count,
        "n_components": model.n_components,
        "method": analysis.method,
        "standardize": analysis.standardize,
        "scaling": analysis.scaling,
        "rotate": analysis.rotate,
        "weights": _weights(model),
        "noise": source_name(analysis.noise),
        "robust": analysis.robust,
        "fill_gaps": analysis.fill_gaps,
        "flip": list(analysis.flips),
    }
    return Section(f"{title} of {what}", [text, Figure(key)], values, headline=f"{headline}.")


def _settings(model: Model) -> Iterator[str]:
    analysis = model.analysis
    if weights := _weights(model):
        yield f"Pixels are weighted by {'their area' if weights == 'area' else weights}."
    if analysis.robust:
        yield "Outlying pixels are left out of the fit, and of that count."
    if analysis.noise is not None:
        yield f"The noise is that of {source_name(analysis.noise)}."
    if analysis.rotate:
        yield f"The components are rotated by {analysis.rotate}."


def _weights(model: Model) -> str | None:
    name = source_name(model.analysis.weights)
    if name is None and model.moments.weight != model.moments.count:
        return "area"
    return None if name == "none" else name


def _variance(model: Model, meaning: list[str]) -> Section:
    method, shares, kept = model.method, model.variance_ratio, model.n_components
    title, count = method.ranked_by.capitalize(), len(shares)
    own = {one: one.of_eigenvalues(model.eigenvalues) for one in method.quantities}
    columns = [
        Column("Component", component_names(count), style="text"),
        Column("Eigenvalue", model.eigenvalues, ".7g"),
        *(Column(quantity.heading, values) for quantity, values in own.items()),
        Column(title, shares, ".2%"),
        Column("", shares, ".1%", "bar"),
        Column("Cumulative", shares.cumsum(), ".2%"),
        Column("Made of", meaning + [""] * (count - len(meaning)), style="words"),
    ]
    blocks: list[str | Table | Figure] = [
        Figure(lambda: [Row(figures.scree(model))]),
        Table(columns, is_ranked=True, first_grey=kept),
        f"Kept {kept} of {count} components: {shares[:kept].sum():.2%} of the {method.ranked_by}.",
    ]
    values = {
        "eigenvalues": model.eigenvalues,
        "explained_variance_ratio": shares,
        "n_above_noise": model.above_noise,
    }
    values |= {quantity.key: found for quantity, found in own.items()}
    is_from_denoiser = model.statistics.noise_variance is not None
    notes = [*model.statistics.notes, *([] if is_from_denoiser else method.notes(model))]
    return Section(title, blocks, values, notes)


def _component_pictures(model: Model, views: Views | None) -> Iterator[object]:
    assert views
    numbers, kept, shares = shown_components(model), model.n_components, model.variance_ratio
    words = meanings(model, numbers)
    yield "Each is stretched on its own, so a faint component looks as strong as the first."
    panels = []
    for own, layer, meaning in zip(numbers, views.components, words, strict=True):
        if model.method.has_mean_field and own == len(shares):
            panels.append(views.component(layer, "The mean field", "", is_signed=False))
            continue
        is_noise = not shares[own - 1] and model.eigenvalues[own - 1] > 0
        share = "noise" if is_noise else percent(shares[own - 1])
        title = f"PC{own}, {share}{', not kept' if own > kept else ''}"
        panels.append(views.component(layer, title, meaning))
    yield Row.of_panels(panels)


def _loadings(model: Model) -> Section:
    title, explanation = model.method.loadings

    def draw() -> Iterator[object]:
        divided = " and divided by their standard deviations" if model.analysis.standardize else ""
        if model.is_orthonormal or model.method.is_unit_free or model.method.has_mean_field:
            yield explanation.format(divided=divided)
        else:
            yield "These loadings are each component's spectrum: what a unit of it adds to a band."
        spectrum, is_few = figures.Spectrum.of(model), len(model.names) <= MANY_BANDS
        if is_few:
            yield figures.loading_map(model)
        if not is_few or spectrum.axis.label == "Date":
            yield Row(figures.loading_curves(model, spectrum))

    spec = "z.3g" if model.method.is_unit_free else "z.4f"  # as in MNF, they can be of any size
    pairs = zip(component_names(len(model.names)), figures.shown_loadings(model), strict=True)
    columns = [band_column(model, title), *(Column(name, row, spec) for name, row in pairs)]
    values = {"eigenvectors": model.eigenvectors, "band_correlations": model.band_correlations}
    if not (model.is_orthonormal or model.method.is_unit_free):
        values["patterns"] = model.patterns
    return Section(title, [Figure(draw), Table(columns, only="terminal")], values)


def _relations(model: Model, views: Views | None) -> Iterator[object]:
    assert views
    is_wide = 7 < len(model.names) <= MANY_BANDS
    yield Row([figures.correlation_map(model), figures.density(model, views)], 1 if is_wide else 2)


def _bands(model: Model, views: Views | None, rebuilt_error: Array | None) -> Section:
    variables, moments = model.statistics.variables, model.moments
    names = short_names(variables)

    def draw() -> Iterator[object]:
        assert views
        shown, panels = shown_bands(len(names)), []
        for band in shown:
            limits = stretch_of(views.bands[band], views.fitted)
            title = names[band]
            if not title.endswith(" nm"):  # add its role and wavelength
                title = str(replace(variables[band], name=title))
            caption = " to ".join(map(number, limits))
            panels.append(Panel.grey(views.bands[band], limits, title, caption))
        which = f"{len(shown)} evenly spaced bands. " if len(shown) < len(names) else ""
        yield (
            f"{which}Black to white spans the values given, the 2nd to the 98th percentile. Dark "
            "pictures are brightened."
        )
        yield Row.of_panels(panels)

    columns = [
        Column("Band", list(map(str, variables)), style="text"),
        Column("", np.where(np.equal(names, model.names), "", names), style="words"),
        Column("Unit", [variable.unit for variable in variables], style="text"),
        Column("Mean", moments.mean),
        Column("Standard deviation", moments.std),
    ]
    values = {"mean": moments.mean, "std": moments.std}
    if rebuilt_error is not None:
        columns.append(Column("RMS error when rebuilt", rebuilt_error))
        values["reconstruction_rmse"] = rebuilt_error
    table = Table(columns, only="page" if rebuilt_error is None else None)
    return Section(model.method.variables.capitalize(), [Figure(draw), table], values)
