import io
import tarfile

import pytest

from oddsmith.tabular.options import Limits
from tests.tabular.tables import read, refusal


def cities(words):
    return "city,n\n" + "".join(f"{word},1\n" for word in words)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"]
)
@pytest.mark.parametrize("words", [["Oslo", "Leeds"], ["Zürich", "Málaga"], ["Москва", "Казань"]])
def test_unicode_is_read_without_a_warning(words, encoding):
    table = read(cities(words).encode(encoding))
    assert (table.cells("city"), table.codes) == (words, [])


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["Müller", "Köln", "Straße"], "cp1252"),
        (["Wrocław", "Białystok"], "cp1250"),
        (["Москва", "Казань", "Самара"], "cp1251"),
        (["東京", "おおさか"], "cp932"),
    ],
)
def test_a_guess_warns_and_shows_the_words(words, encoding):
    table = read(cities(words).encode(encoding))
    assert table.cells("city") == words
    assert " ".join(words) in table.warning("encoding_guessed")


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "cp850"])
def test_a_named_encoding_is_no_guess(encoding):
    table = read(cities(["Peña", "Málaga"]).encode(encoding), encoding=encoding)
    assert (table.cells("city"), table.codes) == (["Peña", "Málaga"], [])


@pytest.mark.parametrize(
    ("name", "cell"),
    [("BMI", "é"), ("MZ", "a"), ("x", "~{<:Ky~}"), ("x", "<meta charset=koi8-r>"), ("x", "\x1b[31mred")],
)
def test_utf8_that_resembles_something_else_is_utf8(name, cell):
    table = read(f"{name},n\n{cell},1\nb,2\n", header=True)
    assert (table.cells(name), table.codes) == ([cell, "b"], [])
    assert table.summary.read_as["encoding"] == "utf-8"


def test_a_byte_far_down_is_decoded_and_shown():
    table = read(cities(["Leeds"] * 150_000 + ["Köln"]).encode("cp1252"))
    assert table.cells("city")[-1] == "Köln"
    assert "Köln" in table.warning("encoding_guessed")


def test_a_stray_byte_in_utf8_is_refused_with_its_line():
    file = cities(["é", "ü"]).encode() + b"\xe0,3\n"
    assert "line 4" in refusal(file)
    assert read(file, encoding="cp1252").cells("city")[2] == "à"


@pytest.mark.parametrize("rows", [30, 200])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["£246.46", "£13.20", "£870.05"]),
        ("cp1252", ["Peña", "Muñoz", "Smith"]),
        ("cp1252", ["Århus", "København", "Odense"]),
        ("cp1252", ["São Paulo", "Goiânia", "Maceió"]),
        ("cp1252", ["Crème", "Thé", "Café"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Białystok"]),
        ("cp1250", ["Plzeň", "České Budějovice", "Ústí", "Přerov"]),
        ("cp1250", ["Győr", "Pécs", "Hódmezővásárhely", "Gödöllő"]),
        ("cp1251", ["Москва", "Казань", "Пермь"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Λάρισα"]),
        ("cp1254", ["İstanbul", "Eskişehir", "Muğla", "Diyarbakır"]),  # noqa: RUF001
    ],
)
def test_a_near_tie_goes_to_windows_1252_and_other_code_pages_are_still_found(encoding, words, rows):
    cells = (words * rows)[:rows]
    assert read(cities(cells).encode(encoding), types="city:text").cells("city") == cells


@pytest.mark.parametrize("rows", [30, 300])
def test_a_few_polish_words_among_english_ones_stay_polish(rows):
    towns = (["Łódź", "Kraków", "Gdańsk"] * rows)[:rows]
    lines = (f"{('Leeds', 'York')[at % 2]},{town},yes\r\n" for at, town in enumerate(towns))
    assert read(("city,town,paid\r\n" + "".join(lines)).encode("cp1250")).cells("town") == towns


@pytest.mark.parametrize("price", ["£{}.13", "¥{}", "£0-£{}k"])
def test_prices_among_bare_numbers_keep_their_sign(price):
    file = "amount,term,default\n" + "".join(f"{price.format(n)},36,{n % 2}\n" for n in range(600))
    assert read(file.encode("cp1252"), types="amount:text").cells("amount")[7] == price.format(7)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_character_that_is_cut_off_is_refused_with_its_line(encoding):
    assert "line 3" in refusal("n,city\n1,Zürich\n2,Bogotá".encode(encoding)[:-1])


def test_a_byte_past_what_is_examined_is_still_checked():
    file = cities(["Zürich"] * 20).encode() + b"\xe0,3\n"
    assert "line 22" in refusal(file, limits=Limits(max_held_bytes=100))


def test_a_tar_archive_is_not_taken_for_text():
    content, file = cities(["Leeds"] * 10_000).encode(), io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo("cities.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    assert "neither text" in refusal(file.getvalue())


def test_a_byte_order_mark_is_believed_over_a_stray_byte():
    assert "not valid utf-8 at line 3" in refusal(cities(["Köln"]).encode("utf-8-sig") + b"caf\xe9,1\n")
