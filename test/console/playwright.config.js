// console_test.go starts the nodes, and says where they are.
import { defineConfig } from "@playwright/test";

export default defineConfig({
  outputDir: process.env.OUTPUT,
  reporter: "list",
  workers: 1,
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    baseURL: process.env.CONSOLE,
    actionTimeout: 30_000,
    viewport: { width: 1280, height: 800 },
    permissions: ["clipboard-read", "clipboard-write"],
    launchOptions: { executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] },
  },
});
