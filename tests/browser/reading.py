"""What a report shows, in any browser: `texts` takes a selector, and `evaluate` an expression."""

import json

import pytest

# Where the marker is drawn, in the units of the ROC curve's axes.
MARKER = """(() => {
    const plot = document.querySelector(".chart polyline"), box = plot.getBBox();
    const dot = document.querySelector(".marker").getBoundingClientRect();
    const centre = new DOMPoint(dot.x + dot.width / 2, dot.y + dot.height / 2);
    const at = centre.matrixTransform(plot.getScreenCTM().inverse());
    return [(at.x - box.x) / box.width, 1 - (at.y - box.y) / box.height];
})()"""
CORNER_IS_ON_TOP = """(() => {
    const corner = document.querySelector("#matrix th.axis[scope=col]");
    corner.scrollIntoView();
    document.querySelector("#matrix .scroll").scrollLeft = 200;
    const box = corner.getBoundingClientRect();
    return [0.2, 0.5, 0.8].every(share =>
        document.elementFromPoint(box.x + share * box.width, box.y + box.height / 2) === corner);
})()"""


def slider_counts(texts):
    return [int(cell.replace(",", "")) for cell in texts("#slider tbody td")]


def assert_slider_agrees(api, texts, evaluate):
    """With the service's answer to the request shown under it. Gives that request's decision."""
    method, path, body = texts("#slider pre")[0].split(maxsplit=2)
    decided = api.finish(api.http.request(method, path, content=body))
    assert slider_counts(texts) == [rows for row in decided["confusion_matrix"]["counts"] for rows in row]
    expected = [
        decided["metrics"][name]["value"]
        for name in ("sensitivity", "specificity", "ppv", "npv", "mean_loss")
    ]
    shown = [None if each == "—" else float(each) for each in texts("#slider dd")]
    assert shown == pytest.approx(expected, abs=5.1e-4)
    assert evaluate(MARKER) == pytest.approx([1 - expected[1], expected[0]], abs=0.005)
    return json.loads(body)["decision"]
