import pytest

from terraburn.core import TerraburnError
from terraburn.core.feedback import Feedback
from terraburn.core.redaction import without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Read 'a.tif|credential:K=x y|option:A=1'.", "Read 'a.tif|credential:K=***|option:A=1'."),
        ("Read 'a.tif|credential:K=it's': no.", "Read 'a.tif|credential:K=***': no."),
        ("'https://ann:p@ss@host/a.tif' is lost", "'https://***@host/a.tif' is lost"),
        ("'https://host/a.tif?sv=1&sig=x%2F' is lost", "'https://host/a.tif?***' is lost"),
        ("/vsicurl?url=https%3A%2F%2Fann%3Ax%40host", "/vsicurl?***"),
        ("PG:dbname=a password='x y' user=ann", "PG:dbname=a password=*** user=ann"),
        ("vrt://a.tif?bands=2", "vrt://a.tif?bands=2"),
        ("Is it whole? Write year=1,2.", "Is it whole? Write year=1,2."),
    ],
)
def test_errors_and_warnings_hide_what_has_the_form_of_a_secret(text, shown):
    feedback = Feedback()
    feedback.warn(text)
    assert str(TerraburnError(text)) == feedback.warnings[0] == shown


def test_a_known_secret_is_hidden_in_pieces_too():
    assert without_secrets("hushhush, band 1: failed", ["sig=ab/hushhush"]) == "***, band 1: failed"
