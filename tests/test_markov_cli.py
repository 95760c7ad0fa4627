import json

import numpy as np
import pytest

from sojourn.cli import main

NAMES = ["sunny", "foggy", "rainy"]
WEATHER = ",sunny,foggy,rainy\nsunny,0.8,0.15,0.05\nfoggy,0.4,0.5,0.1\nrainy,0.1,0.3,0.6\n"
MOVES = [
    f"{source},{target},{chance}\n"
    for source, *chances in (line.split(",") for line in WEATHER.splitlines()[1:])
    for target, chance in zip(NAMES, chances, strict=True)
]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, options=""):
        (tmp_path / "chain.csv").write_bytes(text.encode())
        return main(["markov", "chain.csv", *options.split()]), *capsys.readouterr()

    return run


@pytest.fixture
def answer(command):
    def run(text, options=""):
        status, printed, errors = command(text, f"{options} --json")
        assert (status, errors) == (0, "")
        return json.loads(printed, parse_constant=pytest.fail)

    return run


def counts(found):
    return {
        move["from"] + move["to"]: move["count"] for move in found["transitions"] if move["count"]
    }


def test_the_weather_in_two_weeks(command):
    status, printed, _ = command(WEATHER, "--start rainy --steps 2 --target sunny")
    assert status == 0
    assert ["foggy", "0.345", "0.263158", "1", "2.94118"] in map(str.split, printed.splitlines())
    assert "rainy   0.26  0.345  0.395" in command(WEATHER, "--steps 2")[1]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (WEATHER, ""),
        ("\ufeffWeather, weekly\r\n\r\nfrom/to" + WEATHER.replace("\n", "\r\n\r\n"), ""),
        (WEATHER.replace(",", " ; ").replace(".", ","), ""),
        (WEATHER[1:], ""),
        (
            ",sunny,foggy,from,rainy,by\n0,.8,.15,sunny,.05,x\n1,.4,.5,foggy,.1,y\n2,.1,.3,rainy,.6,\n",
            "",
        ),
        (WEATHER.partition("\n")[2], ""),
        ("sunny,foggy,rainy\n.8,.15,.05\n.4,.5,.1\n.1,.3,.6\n", ""),
        ("x,Rainy,Sunny,Foggy\nsunny,5%,80%,15%\nfoggy,10%,40%,50%\nrainy,60%,10%,30%\n", ""),
        (
            ",sunny,foggy,rainy,Total\nsunny,80,15,5,100\nfoggy,40,50,10,100\nrainy,10,30,60,100\n",
            "",
        ),
        (",sunny,foggy,rainy\nsunny,4/5,3/20,1/20\nfoggy,2/5,1/2,0.1\nrainy,.1,.3,3/5\n", ""),
        (",sunny,foggy,rainy\nsunny,16,3,1\nfoggy,4,5,1\nrainy,1,3,6\n", "--counts"),
        (",sunny,foggy,rainy\nsunny,.8,.4,.1\nfoggy,.15,.5,.3\nrainy,.05,.1,.6\n", "--transpose"),
        ("From,To,Probability\n" + "".join(MOVES), ""),
        ("source,target,value\n" + "".join(MOVES), ""),
    ],
)
def test_a_matrix_as_people_save_it(answer, text, options):
    found = answer(text, f"--start rainy --steps 2 {options}")
    law = found["distributions"][0]["distribution"]
    np.testing.assert_allclose([law[name] for name in NAMES], [0.26, 0.345, 0.395])
    assert ("transitions" in found) == (options == "--counts")


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("0.5,0.5\n1,0\n", ["0", "1"]),
        ("0,5;0,5\n1;0\n", ["0", "1"]),
        ("1,2\n0.5,0.5\n1,0\n", ["1", "2"]),
        (",01,02\n01,0.5,0.5\n02,1,\n", ["01", "02"]),
        ("from,1,2\n1,0.5,0.5\n2,1,-\n", ["1", "2"]),
        (",NA,\u00e9t\u00e9\nNA,0.5,0.5\ne\u0301te\u0301,1,0\n", ["NA", "\u00e9t\u00e9"]),
    ],
)
def test_names_stay_as_written(answer, text, states):
    assert answer(text)["stationary"] == pytest.approx(
        dict(zip(states, [2 / 3, 1 / 3], strict=True))
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("weather\na\na\nb\nb\na\n", ""),
        ("a\na\nb\nb\na\n", ""),
        ("Notes, by day\n\nsky\na\na\nb\nb\na\n", ""),
        ("week,sky\n10,b\n7,a\n8,a\n9,b\n11,a\n", ""),
        ("week,sky\nW10,b\nW7,a\nW8,a\nW9,b\nW11,a\n", ""),
        ("when;sky\n02.02.2024;a\n01.02.2024;b\n31.01.2024;b\n30.01.2024;a\n29.01.2024;a\n", ""),
        ("userId,date,status\n1,2024-01-01,a\n2,2024-01-01,b\n1,2024-01-02,a\n2,2024-01-02,b\n"
         "1,2024-01-03,b\n2,2024-01-03,a\n", ""),
        (",sky\n0,a\n1,a\n2,b\n3,b\n4,a\n", ""),
        ("day,wind,weather\n1,3,a\n2,3,a\n3,3,b\n4,5,b\n5,5,a\n", ""),
        ("id,state\n1,a\n2,a\n3,b\n4,b\n5,a\n", ""),
        ("day,state\n1,a\n2,a\n3,b\n7,b\n8,b\n9,a\n", ""),
        ("day,state\n1,a\n2,a\n3,b\n4,NA\n5,b\n6,b\n7,a\n", ""),
        ("town,sky\nx,a\nx,a\nx,b\ny,b\ny,b\ny,a\n", "--by town --state sky"),
        ("from,to\na,a\na,b\nb,b\nb,a\n", ""),
    ],
)  # fmt: skip
def test_a_log_as_people_save_it(answer, text, options):
    assert counts(answer(text, options)) == {"aa": 1, "ab": 1, "bb": 1, "ba": 1}


def test_words_have_one_spelling_and_codes_keep_their_case(answer):
    found = answer("state\nwet\nWet\nAa\naa\nwet.\nAa\nwet\n")
    assert found["states"] == ["Aa", "aa", "wet"]
    assert counts(found)["wetAa"] == 2
    assert len(found["notes"]) == 2


def test_a_log_is_forecast_from_its_last_state(answer):
    found = answer("state\na\na\nb\na\nb\n", "--steps 1 --simulate 1 --seed 1")
    assert found["distributions"] == [{"start": "b", "steps": 1, "distribution": {"a": 1, "b": 0}}]
    assert found["path"] == ["b", "a"]


def test_a_reducible_chain_shows_all_its_laws(answer, command):
    text = ",play,won,lost\nplay,.5,.2,.3\nwon,0,1,0\nlost,0,0,1\n"
    found = answer(text, "--target won")
    assert (found["stationary"], found["stationary_laws"]) == (None, [{"won": 1}, {"lost": 1}])
    assert found["absorption"]["won"]["play"] == pytest.approx(0.4)
    assert found["hitting_times"] == {"play": None, "won": 0, "lost": None}
    assert "one of {won} and {lost}" in command(text)[1]


def test_an_unobserved_row_is_noted(answer):
    assert "No move from 'c'" in answer("state\na\nb\na\nc\n")["notes"][0]
    assert answer("state\na\nb\na\nc\n", "--absorbing c")["notes"] == []


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (",a,b\na,.9,.3\nb,.1,.7\n", "", "--transpose"),
        (",a,b\na,9,3\nb,1,6\n", "", "--counts"),
        (WEATHER.replace("0.5", "O.5"), "", "'O.5' on line 3"),
        (WEATHER.replace("\nfoggy", "\nfogy"), "", "no row for 'foggy'"),
        (WEATHER.rpartition("rainy")[0], "", "no row for 'rainy'"),
        (WEATHER.replace("0.5", "n/a"), "", "'n/a' on line 3"),
        (WEATHER, "--start snowy", "no state 'snowy'"),
        (WEATHER, "--plot chain.csv", ".png"),
        ("town,sky\nx,a\nx,a\ny,b\ny,b\n", "", "--state"),
        ("town,state\nx,a\nx,a\ny,b\ny,b\n", "", "--by 'town'"),
        ("town,day,state\nx,1,a\nx,2,a\ny,1,b\ny,2,b\n", "", "Line 4 repeats an earlier time"),
        ("date,state\n01/02/2024,a\n03/01/2024,b\n02/02/2024,a\n01/03/2024,b\n", "", "month first"),
        ("pump,time,state\nx,1,a\ny,3,a\nx,9,b\ny,20,b\n", "", "--by 'pump'"),
        ("wait time,state\n5,a\n2,a\n9,b\n1,b\n", "", "--time 'wait time'"),
        ("1,a\n2,b\n3,a\n4,b\n", "", "no header"),
        ("day,state\nMon,a\nTue,b\nWed,a\n", "", "--time none"),
        ("day,state\n1,a\n2,b\n3,a\n", "--state stat", "Did you mean 'state'"),
    ],
)
def test_a_doubtful_file_gets_its_cause_named(command, text, options, message):
    status, printed, errors = command(text, options)
    assert (status, printed) == (1, "")
    assert message in errors


def test_a_plot_is_saved(command, tmp_path):
    pytest.importorskip("matplotlib")
    assert command(WEATHER, "--plot graph.png")[0] == 0
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
