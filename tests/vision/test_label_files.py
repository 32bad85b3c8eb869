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
        "0,0;cat\n1,0;sea lion\n2,0;émeu\n",
        "0.000,cat\n1.000,sea lion\n2.000,émeu\n",
        "0.00E+00\tcat\n1.00E+00\tsea lion\n2.00E+00\témeu\n",
        "0.00E+00 cat\n1.00E+00 sea lion\n2.00E+00 émeu\n",
        "0) cat\n1) sea lion\n2) émeu\n",
        "0: 'cat'\n1: \"sea lion\"\n2: émeu\n",
        "0 cat\n1 sea lion\n1 sea lion\n2 émeu\n",
        "id name\n0 cat\n1 sea lion\n2 émeu\n",
        "# Pets\n0 cat\n# 1 dog\n1 sea lion\n2 émeu\n",
        "# Pets, in order\n\ncat\nsea lion\némeu\n",
        "Name\ncat\nsea lion\némeu\n",
        "cat;;\nsea lion;;\némeu;;\n",
        "Pets,2024\n,\nClass ID,Class name\n0,cat\n1,sea lion\n2,émeu\n",
        "sep=;\nNr.;Tier\n0;cat\n1;sea lion\n2;émeu\n",
        ",0\n0,cat\n1,sea lion\n2,émeu\n",
        ",name\n0,cat\n1,sea lion\n2,émeu\n",
        "name,label\ncat,0\nsea lion,1\némeu,2\n",
        "cat,0\nsea lion,1\némeu,2\n",
        "cat 0\nsea lion 1\némeu 2\n",
        "émeu: 2\ncat: 0\nsea lion: 1\n",
        "0, cat, 120\n1, sea lion, 45\n2, émeu, 7\n",
        "0,/m/01,cat,#ff0000\n1,/m/02,sea lion,#00ff00\n2,/m/03,émeu,#0000ff\n",
        "count,kind,name,id\n9,pet,cat,0\n8,wild,sea lion,1\n7,wild,émeu,2\n",
        "name,r,g,b\ncat,64,0,0\nsea lion,0,128,0\némeu,0,0,192\n",
        "path: ../pets\nnc: 3\nnames: [cat, 'sea lion', émeu]  # in order\n",
        "# Pets\n\nnames:\n  2: émeu\n  0: cat\n  1: sea lion\n",
        "all: &all\n- cat\n- sea lion\n- émeu\nnames: *all\n",
        "imgsz: !!python/tuple [64, 64]\r\nnames:\r\n- cat\r\n- sea lion\r\n- émeu\r\n",
        "- cat\n- sea lion\n- émeu\n",
        '{\n\t"names": {"0": "cat", "1": "sea lion", "2": "\\u00e9meu"}\n}',
        '["cat", "sea lion", "émeu"]',
        '{"cat": 0, "sea lion": 1, "émeu": 2}',
        "{0: 'cat',\n 1: 'sea lion',\n 2: 'émeu'}",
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
        ["Class 1", "Class 2", "Class 3"],
        ["iPhone 12", "Pixel 8", "Galaxy 23"],
        ["1 euro", "2 euro", "5 euro"],
        ["0.5 l", "1.5 l", "can"],
        ["#", ",", ";", "[", "a"],
        ["[UNK]", "item", "label"],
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


@pytest.mark.parametrize("thousand", ['"1,000"', "1.000", "1 000", "1.00E+03", "01000"])
def test_a_thousand_is_told_from_one(read, thousand):
    assert read(f"0,cat\n999,dog\n{thousand},owl\n") == {0: "cat", 999: "dog", 1000: "owl"}


def test_columns_may_be_lined_up_with_spaces(read):
    assert read("id name  count\n0  cat   12\n1  owl   5\n") == {0: "cat", 1: "owl"}


def test_a_typed_name_keeps_its_commas(read):
    for second in ("cock", "hen, Gallus"):
        assert read(f"0,tench, Tinca\n1,{second}\n") == {0: "tench, Tinca", 1: second}


def test_names_in_yaml_stay_text(read):
    names = ["no", "on", "007", "1e3", "null", "~", "1.50", "12:30", "2024-01-01"]
    assert read(f"names: [{', '.join(names)}]") == dict(enumerate(names))


def test_a_label_map_keeps_its_ids_and_prefers_display_names(read):
    text = """# Pets
        item { name: "/m/01" id: 1 display_name: "cat" frequency: FREQUENT }
        item: {
          id: 3  # 2 is unused
          name: '\\303\\251meu'
          keypoints { id: 0 label: "beak" }
        }"""
    assert read(text) == {1: "cat", 3: "émeu"}


@pytest.mark.parametrize(
    ("text", "doubt"), [("cat,dog,owl", "has one line"), ("label\ncat\n", "taken for a header")]
)
def test_a_guess_is_pointed_out(read, text, doubt):
    with pytest.warns(LabelWarning, match=doubt):
        read(text)


def test_offset_moves_every_id(read):
    assert read("cat\ndog\n", offset=1) == {1: "cat", 2: "dog"}
    assert read("???\ncat\ndog\n", offset=-1) == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("0 cat\n1 dog\nhen\n2 owl\n", "line 3, 'hen', has no id"),
        ("1 cat\n2 dog\n2 owl\n", r"repeats the id 2, for 'dog' \(line 2\) and 'owl' \(line 3"),
        ("15 bird\n15 cat\n16 dog\n", "repeats the id 15"),
        ("id,name\n0,cat\n0.0,dog\n", "repeats the id 0"),
        ("0,cat\n1.5,dog\n2,owl\n", "line 2: 'dog' has the id '1.5'"),
        ("#N/A,cat\n1,dog\n2,owl\n", "line 1: 'cat' has the id '#N/A'"),
        (",cat\n1,dog\n2,owl\n", "line 1: 'cat' has no id"),
        ("0,cat,pet\n1,owl,wild\n", "line 1: .* is the class's name"),
        ("0,1,cat\n1,2,owl\n", "line 1: .* is the class's id"),
        ("cat,120\nowl,45\n", "line 1: .* is the class's id"),
        ("émeu\n".encode("latin-1"), "save it as UTF-8"),
        ("cat\n".encode("utf-16"), "save it as UTF-8"),
        ("cat\n".encode("utf-16-le"), "save it as UTF-8"),
        (" \n\n", "holds no labels"),
        ('{"0": "cat", "0": "dog"}', "repeats the id 0"),
        ("names:\n  0: cat\n  0: dog\n", "repeats the id 0"),
        ("nc: 2\nnames:\n  0: cat\n", "nc is '2', but has 1 names"),
        ("train: a\nnc: 2\n", "has no 'names'"),
        ("names: coco.names\n", "has no 'names'"),
        ("names: [[cat], [dog]]\n", "has no 'names'"),
        ("nc: 1\nnames: [cat]]\n", "line 2, is not YAML"),
        ("names: " + "[" * 32 + "]" * 32, "nested more than 32 deep"),
        ("names: &a [*a]\n", "recursive"),
        ("item {\n id: 1\n}\n", "item 1, has no name"),
        ("item { name: 'cat' }", "item 1: 'cat' has no id"),
        ("item {\n id: one\n}\n", "not a label map: .2:"),
        ("item { id: 1 name: 'cat' } item { id: 1 name: 'dog' }", "repeats the id 1"),
        ("label {\n name: 'sit'\n label_id: 1\n}\n", "no 'item'"),
    ],
)
def test_an_unusable_file_is_refused_with_the_reason(read, content, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        read(content)


def test_a_huge_file_is_refused(read):
    with pytest.raises(OSError, match="the limit is 16777216"):
        read(bytes(2**24 + 1))
