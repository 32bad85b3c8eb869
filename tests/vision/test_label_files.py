"""Label files, as people save them."""

import pytest

import elkhorn
from elkhorn.vision import LabelWarning, read_labels

pytestmark = pytest.mark.filterwarnings("error")

PETS = {0: "cat", 1: "sea lion", 2: "émeu"}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "labels.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion\némeu\n",
        "cat\nsea lion\némeu",
        "\ufeffcat\r\nsea lion\r\némeu\r\n\r\n",
        "cat\rsea lion\rémeu\r",
        "cat\r\r\nsea lion\r\r\némeu\r\r\n",
        "cat\n\nsea lion\n\némeu\n",
        "  cat \t\nsea\xa0lion\xa0\némeu\n \n",
        "0 cat\n1 sea lion\n2 émeu\n",
        "\ufeff0  cat\r\n\r\n1  sea lion\r\n2  émeu",
        "0: cat\n1:sea lion\n2 : émeu\n",
        "0\tcat\n1\tsea lion\n2\témeu\n",
        "0,cat\n1,sea lion\n2,émeu\n",
        '"0","cat"\n"1","sea lion"\n"2","émeu"\n',
        '0;cat;;\n1;"sea lion";;\n;;;\n2;émeu;;\n',
        "0.0,cat,\n1.0,sea lion,\n2.0,émeu,\n,,\n",
        'cat\n"sea lion"\némeu\n',
        "\n02 émeu\n00 cat\n01 sea lion\n",
    ],
)
def test_every_spelling_reads_alike(read, text):
    assert read(text) == PETS


@pytest.mark.parametrize(
    "names",
    [
        ["cat", "3 toed sloth", "dog"],
        ["7 up", "cola", "water"],
        ["1 euro", "2 euro", "button"],
        ["30 km/h", "50 km/h", "80 km/h"],
        ["10 cents", "10 euros", "20 euros"],
        ["0", "1", "2"],
    ],
)
def test_a_label_may_start_with_a_number(read, names):
    assert read("\n".join(names)) == dict(enumerate(names))


def test_commas_and_quotes_within_a_label_stay(read):
    assert read('0,"tench, Tinca"\n1,"12"" record"\n') == {0: "tench, Tinca", 1: '12" record'}
    for names in (["tench, Tinca", '12" record'], ['"Big" Ben', '"A"'], ['"ajar', 'door"']):
        assert read("\n".join(names)) == dict(enumerate(names))


def test_numbered_labels_may_have_gaps_and_numbers_of_their_own(read):
    assert read("0 person\n12 3 toed sloth\n13\n") == {0: "person", 12: "3 toed sloth"}
    assert read("15 bird\n16 cat\n") == {15: "bird", 16: "cat"}


def test_a_blank_row_keeps_its_id_and_is_pointed_out(read):
    with pytest.warns(LabelWarning, match="line 3 .* is blank"):
        assert read("cat\ndog\n\nowl\n") == {0: "cat", 1: "dog", 3: "owl"}


def test_offset_moves_every_id(read):
    assert read("cat\ndog\n", offset=1) == {1: "cat", 2: "dog"}
    assert read("???\ncat\ndog\n", offset=-1) == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("id name\n0 cat\n1 dog\n2 owl\n", "line 1, 'id name', has no id"),
        ("émeu\n".encode("latin-1"), "save it as UTF-8"),
        ("cat\n".encode("utf-16"), "save it as UTF-8"),
        ("cat\n".encode("utf-16-le"), "save it as UTF-8"),
        (" \n\n", "holds no labels"),
        ('{"0": "cat"}', "looks like JSON"),
        ("nc: 1\nnames:\n  0: cat\n", "YAML"),
        ("item {\n id: 1\n}\n", "label map"),
    ],
)
def test_an_unusable_file_is_refused_with_the_reason(read, content, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        read(content)


def test_a_huge_file_is_refused(read):
    with pytest.raises(OSError, match="the limit is 16777216"):
        read(bytes(2**24 + 1))
