/** Makes plain elements look as the console's do. It is in a layer, so any rule overrides it. */
export const STYLE = `@layer {
  * { box-sizing: border-box }
  html { background: var(--surface); color: var(--text); scrollbar-width: none }
  body {
    display: flow-root; margin: 0; padding: 16px;
    font: 14px/1.5 Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif;
    font-variant-numeric: tabular-nums;
  }
  button, input, select, textarea { color: inherit; font: inherit; accent-color: var(--accent) }
  button, select, input:not([type=checkbox], [type=radio], [type=range]) {
    height: 34px; padding: 0 12px;
    border: 1px solid var(--line); border-radius: 7px; background: var(--surface);
  }
  button { font-weight: 500; cursor: pointer }
  button:hover { background: var(--hover) }
  button:disabled { opacity: 0.5; cursor: default }
  :focus-visible { outline: 2px solid var(--accent); outline-offset: 2px }
}`;
