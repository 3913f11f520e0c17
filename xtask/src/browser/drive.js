// @ts-check
// Appended to report.html. It leaves its verdict in the page's title.
(async () => {
  /** @type {(selector: string, text?: string) => HTMLElement[]} */
  const find = (selector, text = "") =>
    /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]).filter((it) => it.textContent?.includes(text));
  let checks = 0;
  /** @type {(holds: unknown, what: string) => void} */
  const check = (holds, what) => {
    if (!holds) throw new Error(what);
    checks++;
  };
  try {
    check(find("#summary", "1 passed, 1 failed").length, "the summary is shown");
    check(find("h2", "page/fails").length, "the failed run opens first");
    check(find("main pre", "<\/script><b>bold").length && !find("main b, main img").length, "text stays text");
    for (const lane of ["1. apply", "master-0", "master", "node-tuning", "the steps"]) {
      check(find(".lane .name", lane).length, `there is a lane for ${lane}`);
    }
    check(find("table.reboots td", "kernel arguments added").length, "the table of reboots gives the cause");
    const [booting] = find(".span", "Booting");
    check(booting?.offsetWidth > 2, "the reboot is drawn");

    const marks = /** @type {HTMLElement[]} */ ([...(booting.parentElement?.querySelectorAll(".mark") ?? [])]);
    const showsTheDiff = marks.some((mark) => (mark.click(), find(".detail ins", "1-3").length && find(".detail", "isolatedCpus").length));
    check(showsTheDiff, "a click shows the diff");

    const ticks = () => find(".tick").map((tick) => tick.textContent).join();
    const [whole, width] = [ticks(), booting.offsetWidth];
    const { left, top } = booting.getBoundingClientRect();
    booting.dispatchEvent(new WheelEvent("wheel", { deltaY: -1, clientX: left, clientY: top, bubbles: true, cancelable: true }));
    check(booting.offsetWidth > width * 1.2, "the wheel zooms in");
    find("button", "Zoom in")[0].click();
    check(ticks() !== whole, "the axis follows the zoom");
    find("button", "Fit")[0].click();
    check(ticks() === whole && booting.offsetWidth === width, "Fit shows the whole run again");

    check(find(".numa .cpu.reserved", "0").length && find(".numa .cpu.exclusive", "pinned/main").length, "the CPU map has its owners");
    const moved = new Promise((resolve) => addEventListener("hashchange", resolve));
    find("nav a", "page/passes")[0].click();
    await moved;
    check(find("h2", "page/passes").length, "a link opens its run");
    document.title = `passed ${checks} checks`;
  } catch (error) {
    document.title = `failed: ${error}`;
  }
})();
