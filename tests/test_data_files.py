import numpy as np
import pytest

import sojourn as sj
from sojourn.support.data_files import read_data


@pytest.fixture
def read(tmp_path):
    def written(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path)

    return written


@pytest.mark.parametrize(
    "text",
    [
        "größe,n\n1234.5,1\n-0.25,2\n",
        "\ufeffgröße,n\r\n1234.5,1\r\n-0.25,2",
        "größe;n\n1234,5;1\n-0,25;2\n",
        "sep=;\ngröße;n\n1.234,5;1\n\u22120,25;2\n",
        "größe\tn\n1234.5\t1\n-25%\t2\n",
        'größe,n\n"1,234.5",1\n-.25,2.0\n',
        " gro\u0308ße , n \n 1234.5 , 1 \n\n,\n -2.5e-1 , 2 \n\n",
        "Heights, in mm\n\nname,größe,n,\nx,1234.5,1,\ny,-0.25,2,\n",
        "Survey,\n,\ngröße,n\n1234.5,1\n-0.25,2\n",
        '"","größe","n"\n"1",1234.5,1\n"2",-0.25,2\n',
    ],
)
def test_a_table_as_people_save_it(read, text):
    data = read(text)
    assert data["größe"].tolist() == [1234.5, -0.25]
    assert data["n"].tolist() == [1, 2]
    assert data["n"].dtype == np.int64


@pytest.mark.parametrize(
    "text", ["y\n1.5\n2\n", "A title\ny\n1.5\n\n2\n", "y\n1,5\n2\n", ",y\n0,1.5\n1,2\n"]
)
def test_a_single_column_is_one_dimensional(read, text):
    assert read(text)["y"].tolist() == [1.5, 2]


def test_text_booleans_and_missing_values(read):
    data = read("name,ok,y\nNA,TRUE,NA\nb,false,\nc,True,2\n")
    assert data["name"].tolist() == ["NA", "b", "c"]
    assert data["ok"].tolist() == [True, False, True]
    np.testing.assert_array_equal(data["y"], [np.nan, np.nan, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "Line 4.*more cells"),
        ("x,y\n1,2\n3,4\n5,6 kg\n", "'6 kg' on line 4"),
        ("x;y\n1;1.234\n2;5.678\n", "'1.234' on line 2 could be a decimal or thousands"),
        ("y,y\n1,2\n", "2 columns named 'y'"),
        ("x,y\na,1\nb,2\nTotal,3\n", "row of totals"),
        ("größe,y\n1,2\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_gets_its_cause_named(read, content, message):
    with pytest.raises(sj.SojournError, match=message):
        np.asarray(read(content)["y"])


def test_a_bad_column_that_is_not_used_does_no_harm(read):
    assert read("y,date\n1,2024-01-31\n2,2024-02-01\n")["y"].tolist() == [1, 2]


def test_json_in_stans_layout(read):
    data = read('\ufeff{"N": 2, "X": [[1, "Inf"], [3, "-inf"]], "link": "log"}', "d.JSON")
    assert data == {"N": 2, "X": [[1, np.inf], [3, -np.inf]], "link": "log"}
    for text, message in (
        ('{"y": [1,]}', "line 1"),
        ("[1]", "one object"),
        ('{"a":1,"a":2}', "more than once"),
    ):
        with pytest.raises(sj.DataError, match=message):
            read(text, "d.json")


def test_npz_without_pickles(read, tmp_path):
    np.savez(tmp_path / "good.npz", N=2, y=[1.0, 2.0])
    assert read_data(tmp_path / "good.npz")["y"].tolist() == [1, 2]
    np.savez(tmp_path / "objects.npz", y=np.array([{}]))
    with pytest.raises(sj.DataError, match="plain arrays"):
        read_data(tmp_path / "objects.npz")
    with pytest.raises(sj.FileError, match=r"\.json, \.csv or \.npz"):
        read("", "data.xlsx")
