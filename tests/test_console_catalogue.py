"""The console's catalogue: its editor, and the form that it makes of an entry."""

import pytest

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

ENTRY = """\
[app]
name = find
title = <b>Find</b>
command = grep {count} {case} -m {most} -e {word} {text}
panel = log
[parameter word]
type = text
[parameter most]
type = integer
max = 9
default = 5
[parameter case]
type = boolean
true = -i
[parameter count]
type = choice
choices = -c, -n
[input text]
max_size = 1K
"""


def test_an_entry_is_added_refused_started_and_removed(cox, console):
    def reasons():
        return console.js(
            """return Object.fromEntries([...document.querySelectorAll(".field:has(.bad)")].map(
                (field) => [field.firstChild.innerText, field.querySelector(".bad").innerText]))"""
        )

    def write_entry(text):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        console.js(script, console.control("Its file"), text)
        console.click("Save")

    console.open("catalogue")
    console.click("Add a program")
    write_entry(ENTRY.replace("-e {word}", "-e{word}"))
    console.sees("line 4: in '-e{word}'", "[role=alert]")
    write_entry(ENTRY)
    console.sees("<b>Find</b>", "h1")

    console.fill("word", "Two words")
    console.fill("most", "10")
    console.click("case")
    console.pick("text", cox.write("large", "x" * 2048))
    console.click("Start")
    console.sees("Change the 3 marked fields")
    assert reasons() == {
        "most": "Must be a whole number from 0 to 9",
        "count": "Must be given: it is one of -c, -n",
        "text": "Is over the limit of 1 KiB, by 1 KiB",
    }

    console.fill("most", "1")
    console.select("count", "-n")
    console.select("Machine", cox.host()["name"])
    console.pick("text", cox.write("small", "one\ntwo words\ntwo words\n"))
    console.click("Start")
    console.lists(".log > div", ["2:two words"])
    assert console.view() == "jobs/1/log"

    console.go("catalogue/find")
    assert console.control("word").get_attribute("value") == "Two words"
    console.click("Edit")
    assert console.control("Its file").get_attribute("value") == ENTRY
    console.click("Remove")
    console.click("Remove it")
    console.sees("No programs yet")
