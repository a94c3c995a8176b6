"""A table whose every name, label and cell would do harm if it were ever taken for anything but text."""

MARKUP = "</script></textarea></select><img src=x onerror=alert(1)>"
SHELL = "'$(touch ran)' \"`touch ran`\" \\ !!"
UNSEEN = "a\x01b\r\nc"
REVERSING = "a\u202eb"

TARGET = "<img src=x>'\"{{7*7}}"
CLASSES = ["<svg onload=alert(1)>", 'it\'s "$(touch ran)"']
ROWS = [
    {
        TARGET: CLASSES[row % 2],
        MARKUP: [f"{MARKUP}{UNSEEN}", SHELL][row % 2],
        SHELL: row % 2 + row % 5,
        REVERSING: f"{MARKUP} {SHELL} {UNSEEN} {REVERSING} {['odd', 'even'][row % 2]} word{row}",
        "__proto__": ["constructor", "toString"][row % 3 == 0],
    }
    for row in range(30)
]
