// Builds the page into ../dist, which is committed so that building Trestle needs only Go.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../dist";
rmSync(outdir, { recursive: true, force: true });
await build({
  entryPoints: { console: "src/main.tsx", index: "src/index.html", icon: "src/icon.svg" },
  loader: { ".html": "copy", ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
});

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const licenses = Object.keys(dependencies).map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}`);
writeFileSync(`${outdir}/licenses.txt`, licenses.join("\n"));
