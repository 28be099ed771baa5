import gzip
import os

import numpy as np
import polars as pl
import pytest

import tidyverbs as tv

MATRIX = [[0, 2, 9, 7], [2, 0, 6, 4], [9, 6, 0, 3], [7, 4, 3, 0]]
POINTS = """NAME : four
COMMENT : a box: 3 by 4
TYPE : TSP
DIMENSION : 4
EDGE_WEIGHT_TYPE : EUC_2D
NODE_COORD_SECTION
10 0 0
30 3e0 4.0
20 3 0
0 -0.0 4
EOF
"""
TOUR = "TYPE : TOUR\nDIMENSION : 4\nTOUR_SECTION\n10\n20\n30\n0\n-1\nEOF\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def explicit(layout, weights, more=""):
    return (
        "TYPE: TSP (by us)\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\n"
        f"EDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n{weights}\n{more}"
    )


@pytest.mark.parametrize("gap", [" ", "\n"])
@pytest.mark.parametrize(
    ("layout", "weights"),
    [
        ("FULL_MATRIX", "99 2 9 7 2 99\n6 4 9 6 99 3 7 4 3 99"),
        ("UPPER_ROW", "2 9 7 6 4 3"),
        ("LOWER_ROW", "2 9 6 7 4 3"),
        ("UPPER_DIAG_ROW", "0 2 9 7 0 6 4 0 3 0"),
        ("LOWER_DIAG_ROW", "0 2 0 9 6 0 7 4 3 0"),
        ("UPPER_COL", "2 9 6 7 4 3"),
        ("LOWER_COL", "2 9 7 6 4 3"),
        ("UPPER_DIAG_COL", "0 2 0 9 6 0 7 4 3 0"),
        ("LOWER_DIAG_COL", "0 2 9 7 0 6 4 0 3 0"),
    ],
)
def test_every_layout_gives_the_same_matrix(saved, layout, weights, gap):
    cities, matrix = tv.read_tsplib(saved(explicit(layout, weights.replace(" ", gap))))
    assert matrix.tolist() == MATRIX
    for tour, expected in ((cities, 18), (cities[[0, 2, 1, 3]], 26)):
        assert (
            tour.pipe(tv.with_legs, "index", distance=matrix)["leg"].sum() == expected
        )


def test_an_asymmetric_matrix_keeps_its_directions(saved):
    text = explicit("FULL_MATRIX", " ".join(map(str, range(16)))).replace("TSP", "ATSP")
    _, matrix = tv.read_tsplib(saved(text))
    assert (matrix[0, 1], matrix[1, 0]) == (1, 4)


def test_cities_are_numbered_from_1_with_or_without_display_coordinates(saved):
    display = "DISPLAY_DATA_SECTION\n2 20 0\n1 10 0\n3 30 0\n4 40 0"
    bare, _ = tv.read_tsplib(saved(explicit("UPPER_ROW", "2 9 7 6 4 3")))
    drawn, matrix = tv.read_tsplib(saved(explicit("UPPER_ROW", "2 9 7 6 4 3", display)))
    assert bare.rows() == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert drawn.rows() == [(1, 0, 10, 0), (2, 1, 20, 0), (3, 2, 30, 0), (4, 3, 40, 0)]
    assert matrix.tolist() == MATRIX


SPELLINGS = {
    "as written": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines and indents": lambda text: "\n" + text.replace("\n", " \n\n  "),
    "lower case": str.lower,
    "tight colons": lambda text: text.replace(" : ", ":"),
    "a colon after a section": lambda text: text.replace("SECTION", "SECTION :"),
    "no EOF": lambda text: text.replace("\nEOF\n", ""),
    "another key": lambda text: "BEST_KNOWN : 14\n" + text,
    "a Latin-1 comment": lambda text: b"COMMENT : Gr\xf6tschel\n" + text.encode(),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_reads_alike_and_keeps_the_numbers(saved, spell):
    cities, distance = tv.read_tsplib(saved(spell(POINTS)))
    assert cities.rows() == [(10, 0, 0), (30, 3, 4), (20, 3, 0), (0, 0, 4)]
    tour = tv.read_tour(saved(spell(TOUR)), cities)
    assert tour["city"].to_list() == [10, 20, 30, 0]
    assert tour.pipe(tv.with_legs, ["x", "y"], distance=distance)["leg"].sum() == 14


def test_gzip_is_unpacked_and_a_cut_one_is_refused(saved):
    packed = gzip.compress(POINTS.encode())
    assert tv.read_tsplib(saved(packed, "a.gz"))[0].equals(
        tv.read_tsplib(saved(POINTS))[0]
    )
    with pytest.raises(ValueError, match=r"read_tsplib: .* is damaged"):
        tv.read_tsplib(saved(packed[:-20], "a.gz"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 -0.0 4\nEOF\n", "", "line 9: .* 3 cities, but DIMENSION calls for 4"),
        (" 4\nEOF\n", "", "line 10: a city takes 3 numbers"),
        ("EOF", "5 1 1", "line 11: .* 5 cities"),
        ("20 3 0", "10 3 0", "line 9: city 10 is repeated"),
        ("20 3 0", "2.5 3 0", "line 9: city 2.5 is no city's number"),
        ("20 3 0", "20 3,5 0", 'line 9: "3,5" is not a number'),
        ("20 3 0", "20 nan 0", 'line 9: "nan" is not a number'),
        ("20 3 0", "Oslo 3 0", 'line 9: "Oslo" is no TSPLIB keyword'),
        ("EUC_2D", "XRAY1", 'line 5: EDGE_WEIGHT_TYPE must be .*, not "XRAY1"'),
        (": TSP", ": CVRP", 'line 3: TYPE must be .*, not "CVRP"'),
        ("N : 4", "N : 999999999999", "line 4: DIMENSION must be"),
        ("N : 4", "N : -4", "line 4: DIMENSION must be"),
        ("DIMENSION : 4\n", "", "line 10: the file ends without a DIMENSION"),
        ("NAME : four", "DIMENSION : 5", "line 4: DIMENSION comes a second time"),
        ("NODE_COORD_SECTION\n", "", "line 6: '10 0 0' is outside any section"),
        ("EOF", "FIXED_EDGES_SECTION\n10 30\n-1", "line 11: a FIXED_EDGES_SECTION"),
        ("EOF", "EOF\nNAME : next", "line 12: the file goes on after EOF"),
        (POINTS, "", "line 1: the file is empty"),
    ],
)
def test_a_damaged_problem_is_an_error_with_the_line(saved, old, new, message):
    with pytest.raises(ValueError, match=f"read_tsplib: .*file.txt, {message}"):
        tv.read_tsplib(saved(POINTS.replace(old, new)))


@pytest.mark.parametrize("size", [5, 9_000_000])
def test_a_matrix_is_counted_before_memory_is_taken_for_it(saved, size):
    text = explicit("UPPER_ROW", "2 9 7\n6 4 3").replace(": 4", f": {size}")
    with pytest.raises(ValueError, match=r"line 7: .* has 6 distances, but DIMENSION"):
        tv.read_tsplib(saved(text))


@pytest.mark.parametrize("cities", ["1 2 3 4 -1", "1 2\n3 4 1\n-1\n-1", "1 2 3 4\nEOF"])
def test_a_tour_is_read_without_its_closing_city_and_marks(saved, cities):
    tour = tv.read_tour(saved(f"DIMENSION: 4\nTOUR_SECTION\n{cities}"))
    assert tour["city"].to_list() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TOUR_SECTION\n1\n2\n2\n1\n-1", "line 4: city 2 is repeated"),
        ("TOUR_SECTION\n1 2 3", "line 2: the tour is cut off"),
        ("TOUR_SECTION\n1 2 3 -1", "line 2: the tour misses city 4"),
        ("TOUR_SECTION\n0 1 2 3 -1", "line 2: city 0 is not in `cities`"),
        ("TOUR_SECTION\n1 2 3 4 -1\n4 3 2 1 -1", "line 3: a second tour"),
        ("DIMENSION: 4\nTOUR_SECTION\n1 2 3", "line 3: .* has 3 cities"),
        ("TOUR_SECTION\nEOF", "line 1: the tour has no cities"),
    ],
)
def test_an_invalid_tour_is_an_error_with_the_line(saved, text, message):
    with pytest.raises(ValueError, match=f"read_tour: .*{message}"):
        tv.read_tour(saved(text), pl.DataFrame({"city": [1, 2, 3, 4]}))


@pytest.mark.parametrize("name", ["best.tour", "best.tour.gz"])
def test_a_written_tour_reads_back(tmp_path, name):
    tour = pl.DataFrame(
        {"id": np.random.default_rng(0).permutation(50), "x": range(50)}
    )
    assert tour.pipe(tv.write_tour, tmp_path / name, city="id").equals(tour)
    assert tv.read_tour(tmp_path / name, tour.sort("id").lazy(), city="id").equals(tour)


def test_a_written_tour_is_in_tsplib_form(tmp_path):
    pl.DataFrame({"city": [10.0, 20, 30, 0]}).pipe(tv.write_tour, tmp_path / "a.tour")
    assert (tmp_path / "a.tour").read_text() == "NAME : a.tour\n" + TOUR


@pytest.mark.parametrize("cities", [[1, 2, 2], [1, None], [1.0, 2.5], [1, -1], []])
def test_a_bad_tour_leaves_the_earlier_file_alone(saved, cities):
    path = saved(TOUR)
    with pytest.raises(ValueError, match="write_tour: "):
        pl.DataFrame({"city": cities}).pipe(tv.write_tour, path)
    assert path.read_text() == TOUR


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_earlier_file_alone(saved, monkeypatch, failure):
    def fail(_):
        raise failure

    path = saved(TOUR)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        pl.DataFrame({"city": [1, 2]}).pipe(tv.write_tour, path)
    assert path.read_text() == TOUR
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_a_write_goes_through_a_link_and_keeps_the_permissions(saved):
    path = saved(TOUR)
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    pl.DataFrame({"city": [2, 1]}).pipe(tv.write_tour, link)
    assert tv.read_tour(path)["city"].to_list() == [2, 1]
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_utf16_file_is_named_as_the_cause(saved, encoding):
    for read, text in ((tv.read_tsplib, POINTS), (tv.read_tour, TOUR)):
        with pytest.raises(ValueError, match="If it is UTF-16, save it as UTF-8"):
            read(saved(text.encode(encoding)))


def test_a_missing_folder_is_named_as_the_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"there is no folder .*tours\.$"):
        pl.DataFrame({"city": [1]}).pipe(tv.write_tour, tmp_path / "tours" / "a.tour")
