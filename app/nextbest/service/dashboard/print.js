// A plan with many warnings is scaled down until it fits on one page, as far as it stays legible.

// What A4 and Letter both leave within the margins of print.css, in CSS pixels.
const [WIDTH, HEIGHT] = [680, 945];
const SMALLEST = 0.74;

addEventListener("beforeprint", () => {
  const [sheet, main] = [document.querySelector("link[media=print]"), document.getElementById("main")];
  const [top, { style }] = [scrollY, document.documentElement];
  let zoom = 1;
  // The page is laid out as for paper, just long enough to measure it.
  [sheet.media, document.body.style.width] = ["all", `${WIDTH}px`];
  style.setProperty("--paper-zoom", zoom);
  const isPlan = [...document.querySelectorAll(".name-line")].some((line) => line.checkVisibility());
  while (isPlan && zoom > SMALLEST && main.getBoundingClientRect().height > HEIGHT) style.setProperty("--paper-zoom", (zoom -= 0.02));
  [sheet.media, document.body.style.width] = ["print", ""];
  scrollTo(0, top);
});
