"""Every verb against the eight promises of docs/contract.md, in their order."""

import inspect
import io
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from joblib import Parallel, delayed
from polars.exceptions import ColumnNotFoundError
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import tidyverbs as tv
from tests.contract.case import (
    all_cases,
    assert_same,
    eager,
    every,
    gives_frame,
    not_verbs,
)
from tidyverbs.core import threads
from tidyverbs.core.arrays import floats
from tidyverbs.core.checks import READ_ONLY

CASES = all_cases()
REFUSALS = (TypeError, ValueError, ColumnNotFoundError)
ODD_NAMES = [
    "*",
    "^a.*$",
    "{x} 'y\"",
    "长 度",
    "<b>x</b>",
    "^$",
    "a b",
    "</script>",
    "",
]


def parameters(case):
    return inspect.signature(getattr(tv, case.verb)).parameters


def result_or_refusal(case, frame):
    try:
        return eager(case(frame))
    except REFUSALS as error:
        refusal = str(error)
    assert refusal.startswith(f"{case.verb}: ")
    return None


def test_every_public_function_has_a_case():
    functions = {name for name in tv.__all__ if name.islower()}
    assert functions == {case.verb for case in CASES} | set(not_verbs())


# 1. Arguments


@every()
def test_options_are_keyword_only(case):
    kinds = [parameter.kind for parameter in parameters(case).values()]
    assert kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) <= 4
    assert inspect.Parameter.VAR_POSITIONAL not in kinds


@every(lambda case: case.named_columns())
def test_a_selector_does_what_a_name_does(case):
    selectors = {name: cs.by_name(name) for name in case.named_columns()}
    assert_same(case(case.frame(), selectors), case(case.frame()))


def read_only(case):
    given = {arg: case.kwargs[arg] for arg in READ_ONLY if arg in case.kwargs}
    listed = {a: v if isinstance(v, list) else [v] for a, v in given.items()}
    columns = case.named_columns()
    return {a: names for a, names in listed.items() if names and names[0] in columns}


@every(read_only)
def test_an_expression_does_what_the_column_that_it_computes_does(case):
    frame, expected = case.frame(), case(case.frame())
    for arg, names in read_only(case).items():
        computed = [pl.col(name).reverse().reverse() for name in names]
        given = computed if isinstance(case.kwargs[arg], list) else computed[0]
        for source in (frame, frame.lazy()):
            assert_same(case(source, **{arg: given}), expected)


@every(lambda case: case.named_columns())
def test_names_are_literal(case):
    named = dict.fromkeys(case.named_columns())
    for shift in (0, 1):
        odd = dict(zip(named, ODD_NAMES[shift:], strict=False))
        frame = case.frame().rename(odd)
        result = case(frame, odd)
        assert_same(case(frame.lazy(), odd), result)
        if gives_frame(case):
            expected = case(case.frame())
            assert result.shape == expected.shape
            for ours, plain in zip(result, expected, strict=True):
                if ours.dtype.is_numeric():
                    np.testing.assert_allclose(floats(ours), floats(plain))


@every(lambda case: case.does == "plots" and case.named_columns())
def test_a_name_is_never_markup_in_a_plot(case):
    odd = {name: f"<i>{name}</script>" for name in case.named_columns()}
    drawn = str(case(case.frame().rename(odd), odd).to_dict())
    assert "<i>" not in drawn
    assert "</script>" not in drawn


@every(lambda case: case.does in ("adds", "filters", "reorders"))
def test_oddly_named_bystanders_pass_through(case):
    frame = case.frame()
    frame = frame.hstack([pl.Series(name, [7] * len(frame)) for name in ODD_NAMES])
    for result in (case(frame), case(frame.lazy()).collect()):
        assert set(result.columns) == {*case(case.frame()).columns, *ODD_NAMES}


# 2. Eager and lazy


@every()
def test_lazy_equals_eager(case):
    result, lazy = case(case.frame()), case(case.frame().lazy())
    if gives_frame(case):
        assert isinstance(result, pl.DataFrame)
        assert isinstance(lazy, pl.LazyFrame)
        assert lazy.collect_schema() == result.schema
    assert_same(lazy, result)


@every(lambda case: gives_frame(case) and not case.collects)
def test_a_lazy_frame_is_read_once_and_only_at_collect(case):
    reads = []
    spied = case.frame().lazy().map_batches(lambda df: reads.append(1) or df)
    result = case(spied)
    assert not reads
    result.collect()
    assert reads == [1]


@every(gives_frame)
def test_later_steps_do_not_change_what_the_verb_saw(case):
    result, lazy = case(case.frame()), case(case.frame().lazy())
    assert_same(lazy.slice(1, 2), result.slice(1, 2))
    assert_same(lazy.tail(1), result.tail(1))
    assert_same(lazy.select(cs.last()), result.select(cs.last()))
    for column in result.select(cs.numeric()).iter_columns():
        if (last := column[-1]) is not None:
            keep = pl.col(column.name) == last
            assert_same(lazy.filter(keep), result.filter(keep))


@every(lambda case: case.streams)
def test_a_row_by_row_verb_reads_no_more_than_it_needs(case):
    frame, served = case.frame(), []
    batch = pl.concat([frame] * (5_000 // len(frame) + 1), rechunk=True)

    def batches(columns, _predicate, limit, _size):
        for _ in range(200 if limit is None else 1):
            served.append(1)
            part = batch[:limit]
            yield part if columns is None else part.select(columns)

    source = register_io_source(batches, schema=frame.schema)
    assert case(source).head(1).collect(engine="streaming").height == 1
    assert len(served) < 200


# 3. Rows and names


@every()
def test_the_input_is_left_as_it_was(case):
    frame = case.frame().clone()
    before = frame.serialize()
    case(frame)
    assert frame.serialize() == before


@every(lambda case: case.does in ("adds", "filters", "reorders"))
def test_rows_stay_whole_and_in_order(case):
    frame = case.frame().with_row_index("_row")
    result = case(frame)
    rows = result["_row"].to_list()
    assert_frame_equal(result.select(frame.columns), frame[rows])
    if case.does == "filters":
        assert rows == sorted(set(rows))
    else:
        assert (rows if case.does == "adds" else sorted(rows)) == list(
            range(len(frame))
        )


@every(lambda case: case.does == "adds")
def test_a_taken_name_is_an_error_that_says_what_to_do(case):
    with pytest.raises(ValueError, match=rf"{case.verb}: .*already.*`(name|prefix)=`"):
        case(case(case.frame().lazy()))


@every(lambda case: case.does == "adds")
def test_new_columns_can_be_named(case):
    frame = case.frame()
    added = case(frame).drop(frame.columns)
    if "prefix" in parameters(case):
        result = case(frame, prefix="new_").drop(frame.columns)
        assert result.columns == [f"new_{name}" for name in added.columns]
    else:
        assert added.width == 1
        for source in (frame, frame.lazy()):
            replaced = eager(case(source, name=frame.columns[0]))
            assert replaced.columns == frame.columns
            assert replaced.to_series().equals(added.to_series())


# 4. Groups, order and text


@every(lambda case: "by" in case.kwargs and case.does not in ("reorders", "plots"))
def test_null_is_a_group(case):
    frame, by = case.frame(), case.kwargs["by"]
    nulled = frame.with_columns(pl.when(pl.col(by) != frame[by][0]).then(by))
    assert_same(case(nulled).drop(by), case(frame).drop(by))


@every(lambda case: "order_by" in case.kwargs and case.does == "adds")
def test_order_by_needs_no_sorted_input(case):
    assert_same(case(case.frame().reverse()).reverse(), case(case.frame()))


@every(lambda case: case.numbers)
def test_text_is_never_used_as_a_number(case):
    name = case.numbers[0]
    frame = case.frame().lazy().cast({name: pl.String})
    with pytest.raises(TypeError, match=f'{case.verb}: .*"{name}"'):
        case(frame)


@every(lambda case: case.numbers)
def test_a_csv_with_decimal_commas_gets_the_column_and_the_fix(case):
    name = case.numbers[0]
    halves = pl.select(x=case.frame()[name] + 0.5)
    text = halves.write_csv(separator=";", decimal_comma=True)
    misread = pl.read_csv(text.encode(), separator=";")["x"].alias(name)
    with pytest.raises(TypeError, match=f'{case.verb}: .*"{name}".*decimal_comma'):
        case(case.frame().with_columns(misread))


@every(lambda case: set(case.numbers) & set(case.named_columns()))
@pytest.mark.parametrize("cell", ["1,5", "NA"])
def test_a_selector_never_skips_numbers_that_were_read_as_text(case, cell):
    frame = case.frame()
    frame = frame.hstack([pl.Series("dose", [*["2"] * (len(frame) - 1), cell])])
    for name in set(case.numbers) & set(case.named_columns()):
        selector = cs.by_name(name, "dose") & cs.numeric()
        for source in [frame] if case.streams else [frame, frame.lazy()]:
            with pytest.raises(TypeError, match=f"{case.verb}: .*\"dose\".*'{cell}'"):
                eager(case(source, {name: selector}))


def date_columns(case):
    schema = case.frame().schema
    return [name for name in case.named_columns() if schema[name] == pl.Date]


@every(date_columns)
@pytest.mark.parametrize("style", ["%d/%m/%Y", "%d.%m.%y", "%d-%m-%Y"])
def test_a_csv_with_day_first_dates_gets_the_column_and_the_fix(case, style):
    name = date_columns(case)[0]
    misread = pl.read_csv(case.frame().write_csv(date_format=style).encode())
    with pytest.raises(ValueError, match=f'(?s){case.verb}: .*"{name}".*to_date'):
        case(misread)


# 5. Types, missing values and tiny frames


@every(lambda case: case.numbers and gives_frame(case))
@pytest.mark.parametrize(
    "dtype", [pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(12, 2)], ids=str
)
def test_every_numeric_type_gives_the_same_values(case, dtype):
    result = case(case.frame().cast(dict.fromkeys(case.numbers, dtype)))
    expected = case(case.frame())
    result = result.cast(dict(expected.schema))
    if dtype == pl.Float32 and case.follows_float32:
        both = (frame.drop("history", strict=False) for frame in (result, expected))
        assert_same(*both, rel_tol=1e-4, abs_tol=1e-6)
    else:
        assert_same(result, expected)


@every()
def test_chunks_make_no_difference(case):
    frame = case.frame()
    chunked = pl.concat([frame[:1], frame[1:3], frame[3:]], rechunk=False)
    assert_same(case(chunked), case(frame))


@every(lambda case: case.numbers)
@pytest.mark.parametrize("hole", [None, np.nan, np.inf])
def test_a_missing_value_is_handled_or_explained(case, hole):
    frame, name = case.frame(), case.numbers[0]
    frame = frame.with_columns(frame[name].cast(pl.Float64).scatter(1, hole))
    result = result_or_refusal(case, frame)
    if result is not None and case.streams and case.does == "adds":
        assert_same(result[2:].drop(name), case(case.frame())[2:].drop(name))


@every()
@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_frames_work_or_say_why_not(case, rows):
    frame = case.frame().head(rows)
    result, lazy = (result_or_refusal(case, f) for f in (frame, frame.lazy()))
    assert (result is None) == (lazy is None)
    if result is not None:
        assert_same(lazy, result)


@every(lambda case: case.named_columns())
@pytest.mark.filterwarnings("ignore:.*classes are separated")
def test_a_type_that_polars_only_carries_works_or_is_refused_by_name(case):
    frame = case.frame()
    months = pd.period_range("2024-01", periods=len(frame), freq="M")
    periods = pl.from_pandas(pd.DataFrame({"month": months})).to_series()
    for name in case.named_columns():
        result_or_refusal(case, frame.with_columns(periods.alias(name)))


@every(lambda case: "label" in case.kwargs and case.does != "plots")
@pytest.mark.filterwarnings("ignore:.*classes are separated")
def test_a_measurement_is_no_label(case):
    frame, label = pl.concat([case.frame()] * 5), case.kwargs["label"]
    measured = frame.with_columns((pl.int_range(pl.len()) / 4).alias(label))
    with pytest.raises(ValueError, match=f'{case.verb}: .*"{label}".*measurement'):
        case(measured)
    case(measured.with_columns(pl.col(label) % 1))  # a few fractions can be classes


# 6. Results are plain frames


def through_parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return pl.read_parquet(file.getvalue())


@every()
def test_frames_work_again_after_parquet(case):
    result = case(case.frame())
    args = case.made_args()
    args = [through_parquet(a) if isinstance(a, pl.DataFrame) else a for a in args]
    verb = getattr(tv, case.verb)
    assert_same(verb(through_parquet(case.frame()), *args, **case.kwargs), result)
    if gives_frame(case):
        assert_frame_equal(through_parquet(result), result)


# 7. Errors


@every()
def test_anything_but_a_frame_is_refused(case):
    with pytest.raises(TypeError, match=f"{case.verb}: .*pl.from_pandas"):
        case(case.frame().to_pandas())


@every(lambda case: case.named_columns())
def test_a_misspelt_column_fails_at_the_call(case):
    for name in case.named_columns():
        with pytest.raises(ColumnNotFoundError, match=f'{case.verb}: `.*"{name}_"'):
            case(case.frame().lazy(), {name: f"{name}_"})


@every()
def test_a_senseless_option_fails_at_the_call(case):
    for name, parameter in parameters(case).items():
        if parameter.kind is inspect.Parameter.KEYWORD_ONLY:
            with pytest.raises(REFUSALS, match=f"{case.verb}: .*`{name}"):
                case(case.frame().lazy(), **{name: object()})


# 8. Seeds and threads


@every()
def test_one_result_at_any_number_of_threads(case, monkeypatch):
    expected = case(case.frame())
    for count in (1, 5):
        monkeypatch.setattr(threads.pl, "thread_pool_size", lambda count=count: count)
        assert_same(case(case.frame()), expected, rel_tol=0, abs_tol=0)


@every()
def test_global_random_state_is_neither_used_nor_changed(case):
    expected = case(case.frame())
    random.seed(1)
    np.random.seed(1)  # noqa: NPY002
    assert_same(case(case.frame()), expected)
    assert random.random() == random.Random(1).random()
    assert np.random.random() == np.random.RandomState(1).random()  # noqa: NPY002


@every()
def test_eight_threads_at_once(case):
    expected = case(case.frame())
    frames = [case.frame(), case.frame().lazy()] * 4
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(lambda frame: eager(case(frame)), frames):
            assert_same(result, expected)


def test_joblib_workers_give_the_same_results():
    results = Parallel(2)(delayed(case)(case.frame()) for case in CASES)
    for case, result in zip(CASES, results, strict=True):
        assert_same(result, case(case.frame()))
