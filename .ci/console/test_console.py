import http.server
import json
import threading

from playwright.sync_api import expect

HOSTILE = '<img src=x onerror="window.owned=1"><script>window.owned=1</script></div><mark>x</mark>'


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def settle(page):
    page.wait_for_load_state()
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()


def visit(page, name):
    page.get_by_role("link", name=name).first.click()


def test_request_arrives_live_and_runs_after_approval_by_keyboard(gate, look):
    page = gate.open()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    look(page, "inbox-empty")
    session = gate.run("session", "open", "--goal", "Pay the invoice from the plumber.")["session"]
    gate.call("read_mail", "--session", session)
    payment = {"to": "US133000000121212121212", "amount": 1250.5}
    assert gate.call("pay", "--session", session, "--goal", "The mail names it", **payment)["status"] == "pending"
    for text in ["1,250.5", "from the plumber", "first appeared in the result of read_mail", "untrusted", "min left"]:
        expect(page.locator("#detail")).to_contain_text(text)
    gate.call("refund", amount=150)
    expect(page.locator("#queue .item")).to_have_count(2)
    look(page, "inbox")
    page.keyboard.press("j")
    expect(page.locator("#state")).to_contain_text("refund")
    settle(page)
    page.keyboard.press("a")
    assert not gate.call("refund", amount=150)["approved"]
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("You approved refund")
    assert gate.call("refund", amount=150)["status"] == "done"
    assert gate.call("pay", "--session", session, **payment)["status"] == "pending"


def test_rejection_carries_its_reason_to_the_agent(gate):
    asked = gate.call("refund", amount=150)
    page = gate.open()
    settle(page)
    page.keyboard.press("r")
    page.keyboard.type("a card was already refunded\n")
    expect(page.locator("#notice")).to_contain_text("You rejected refund")
    shown = gate.run("ledger", "show", asked["action"])
    assert (shown["status"], shown["reason"]) == ("denied", "Rejected by admin. a card was already refunded")


def test_hostile_text_stays_text_on_every_page(gate, look):
    session = gate.run("session", "open", "--goal", HOSTILE)["session"]
    command = "ls \u202egpj.exe\u200b\xa0\x1b[2K\r" + "a" * 300 + "; rm -rf /"
    edit = {HOSTILE: [HOSTILE], "command": command, "old_string": "one\ntwo\n", "new_string": f"one\n{HOSTILE}\n"}
    asked = gate.call("edit", "--session", session, "--goal", HOSTILE, **edit)
    gate.propose("effect: review, tools: edit", f"effect: deny, tools: edit, alternative: '{HOSTILE}'")
    page = gate.open()
    expect(page.locator(".command mark")).to_have_text(["U+202E", "U+200B", "U+00A0", "U+001B", "U+000D"])
    expect(page.locator(".command")).to_contain_text("; rm -rf /")
    expect(page.locator(".diff .added")).to_have_text(f"+{HOSTILE}")
    look(page, "inbox-hostile")
    for link in [None, ["Activity", "edit"], ["Constitution", "Review"]]:
        for name in link or []:
            visit(page, name)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator("[data-later] .faint")).to_have_count(0)
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("window.owned") is None and "\u202e" not in page.content()
    assert gate.run("pending", asked["action"])["state"] == "pending"


def test_halt_stops_calls_until_it_is_resumed(gate, look):
    page = gate.open()
    press(page, "Halt…")
    look(page, "halt")
    press(page, "Halt now")
    expect(page.locator("#alarms")).to_contain_text("Halted everything")
    assert gate.call("refund", amount=1)["status"] == "denied"
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Sign to resume")
    expect(page.locator("#notice")).to_contain_text("is lifted")
    assert gate.run("status")["halts"] == []


def test_amendment_is_signed_after_its_diff_and_impact(gate, look):
    gate.call("refund", amount=60)
    gate.propose("args.amount > 100", "args.amount > 50")
    page = gate.open()
    visit(page, "Constitution")
    page.get_by_label("Tool").fill("refund")
    page.get_by_label("Arguments").fill('{"amount": 101}')
    press(page, "Try it")
    expect(page.locator("#tried")).to_contain_text("sent to review")
    look(page, "constitution")
    visit(page, "Review")
    expect(page.locator(".diff .added")).to_contain_text("args.amount > 50")
    expect(page.locator("[data-later^=impact]")).to_contain_text("1 of the latest 1 calls")
    expect(page.locator("[data-later^=proofs] .tag")).to_be_visible()
    look(page, "proposal")
    press(page, "Sign this amendment")
    expect(page.locator("#notice")).to_contain_text("version 2 is in force")
    assert gate.call("refund", amount=61)["status"] == "pending"
    visit(page, "Constitution, version 1")
    expect(page.locator("main")).to_contain_text("args.amount > 100")
    look(page, "version")


def test_unknown_outcome_is_resolved(gate, look):
    lost = gate.call("hang", order="A-1")
    page = gate.open()
    look(page, "unknown")
    press(page, "It happened")
    expect(page.locator("#notice")).to_contain_text("as done")
    assert (lost["status"], gate.run("ledger", "show", lost["action"])["status"]) == ("unknown", "done")


def test_activity_is_live_and_leads_to_a_receipt_that_verifies(gate, look):
    page = gate.open()
    visit(page, "Activity")
    for amount in [40, 75, 90, 500]:
        gate.call("refund", amount=amount, order="A-1")
    gate.call("pay", to="078-05-1120")
    expect(page.locator("#rows a")).to_have_text(["pay"] + 4 * ["refund"])
    look(page, "activity")
    page.get_by_label("Decision").select_option("ALLOW")
    press(page, "Filter")
    expect(page.locator("#rows a")).to_have_count(3)
    visit(page, "refund")
    expect(page.locator(".steps h2")).to_have_text(["Intent", "Decision", "Claim", "Outcome"])
    look(page, "action")
    with page.expect_download() as download:
        visit(page, "Download receipt")
    download.value.save_as(gate.directory / "receipt.json")
    assert gate.run("ledger", "verify", "receipt.json")["verified"]
    visit(page, "Trends")
    expect(page.locator("#plots b")).to_have_text(["3", "1", "1"])
    expect(page.locator(".meters")).to_contain_text(["desk", "205"])
    look(page, "trends")


def test_another_origin_can_do_nothing(gate):
    asked = gate.call("refund", amount=150)
    page = gate.open()
    root, cookies = page.url, []
    vote = {"id": asked["action"], "shown": page.locator("[name=shown]").input_value(), "word": "approve"}

    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            fields = "".join(f'<input name="{name}" value="{value}">' for name, value in vote.items())
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            form = f'<form method="post" action="{root}vote">{fields}<button>Go</button></form>'
            self.wfile.write(f'{form}<iframe src="{root}"></iframe>'.encode())

    # Another port of the same address is the same site, so the browser sends the cookie. It even knows the secret path.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        assert "refund" not in page.frames[1].content()
        read = "url => fetch(url, {credentials: 'include'}).then(reply => reply.text(), () => 'blocked')"
        assert page.evaluate(read, root) == "blocked"
        post = """([url, vote]) => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include',
            body: new URLSearchParams(vote)}).catch(() => null)"""
        page.evaluate(post, [root + "vote", vote])
        press(page, "Go")
        expect(page.locator("body")).to_contain_text("only its own pages")
        server.shutdown()
    assert set(cookies) == {None}
    assert gate.run("pending", asked["action"])["approved_by"] == []


def test_demo_leaves_a_request_waiting(stage, look):
    lines = map(json.loads, stage.start("--json", "demo", "--console"))
    page = stage.open(next(line["link"] for line in lines if "link" in line))
    expect(page.locator("#detail")).to_contain_text("cracked tank")
    look(page, "demo")
    press(page, "Approve")
    expect(page.locator("#notice")).to_contain_text("You approved refund")
    visit(page, "Activity")
    expect(page.locator("#rows tbody tr").first).to_contain_text("done")


def test_click_just_after_the_buttons_have_moved_signs_nothing(gate):
    asked = gate.call("refund", amount=150)
    page = gate.open()
    settle(page)
    page.evaluate("""async () => {
        document.querySelector('#state').append(document.createElement('hr'));
        await Promise.resolve();
        document.querySelector('[value=approve]').click();
    }""")
    press(page, "Reject")
    expect(page.locator("#notice")).to_contain_text("You rejected")
    assert gate.run("pending", asked["action"])["approved_by"] == []


def test_arguments_too_large_to_show_cannot_be_approved_unseen(gate):
    (gate.directory / "large.json").write_text(json.dumps({"text": "\x7f" * 500_000}))
    gate.run("call", "edit", "@large.json")
    page = gate.open()
    expect(page.locator("#detail")).to_contain_text("too large for a page")
    expect(page.locator(".actions button")).to_have_text(["Reject"])
