"""What a person does in the console."""

from tests.service import eventually


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def row(page, table, name):
    return page.get_by_role("region", name=table, exact=True).get_by_role("row").filter(has_text=name)


def choose(page, label, name, text):
    page.get_by_label(label).set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    )


def drop(page, files):
    """`files` is the text of each, by its name."""
    carried = page.evaluate_handle(
        """(files) => {
            const carried = new DataTransfer();
            for (const [name, text] of Object.entries(files)) carried.items.add(new File([text], name));
            return carried;
        }""",
        files,
    )
    page.dispatch_event("main", "drop", {"dataTransfer": carried})


def predict(page):
    with page.expect_response("**/predict") as answered:
        press(page, "Predict")
    return answered.value


def excuse(complaints, words):
    """The browser logs each failed request, and here some were meant to fail."""
    eventually(lambda: any(words in complaint for complaint in complaints))
    complaints[:] = [complaint for complaint in complaints if words not in complaint]
