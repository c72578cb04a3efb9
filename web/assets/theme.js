// Applies the chosen theme. It is no module, so that it runs before the page is first drawn.

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("DOMContentLoaded", () => {
  const choice = document.getElementById("theme");
  if (choice instanceof HTMLSelectElement) {
    choice.value = document.documentElement.dataset.theme ?? "";
    choice.addEventListener("change", () => {
      localStorage.setItem("theme", choice.value);
      document.documentElement.dataset.theme = choice.value;
    });
  }
});
