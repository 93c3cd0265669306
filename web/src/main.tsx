import { render } from "preact";
import { restoreSecrets } from "./api/token";
import { App } from "./pages/App";
import "./styles/app.css";
import { readAddress } from "./ui/navigation";
import { handleShortcut } from "./ui/shortcuts";
import { restoreTheme } from "./ui/theme";

restoreTheme();
restoreSecrets();
readAddress();
addEventListener("hashchange", readAddress);
addEventListener("keydown", handleShortcut);
// A file dropped beside its target would otherwise replace the page.
for (const name of ["dragover", "drop"] as const) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}
render(<App />, document.body.appendChild(document.createElement("div")));
