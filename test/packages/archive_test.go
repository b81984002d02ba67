//go:build packages && linux

package packages

import (
	"debug/buildinfo"
	"debug/elf"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"trestle/test/must"
)

// Each platform is a whole build, so these stand for all: every system, and both architectures.
var platforms = []string{"linux-" + runtime.GOARCH, "darwin-arm64", "windows-amd64"}

func TestArchives(t *testing.T) {
	out, unpacked := build(t, "dist", "PLATFORMS="+strings.Join(platforms, " ")), t.TempDir()
	verified := output(t, command(out, "sha256sum", "--check", "--strict", "SHA256SUMS"))
	name := "trestle-" + version(t) + "-"

	for _, platform := range platforms {
		system, arch, _ := strings.Cut(platform, "-")
		archive, unpack, program := name+platform+".tar.gz", []string{"tar", "-xf"}, "trestle"
		if system == "windows" {
			archive, unpack, program = name+platform+".zip", []string{"unzip", "-q"}, "trestle.exe"
		}
		must.Contain(t, verified, archive+": OK")
		output(t, command(unpacked, unpack[0], unpack[1], filepath.Join(out, archive)))

		dir := filepath.Join(unpacked, name+platform)
		built, err := buildinfo.ReadFile(filepath.Join(dir, program))
		must.OK(t, err)
		must.Contain(t, built.String(), "GOOS="+system)
		must.Contain(t, built.String(), "GOARCH="+arch)
		notices := must.ReadFile(t, dir, "THIRD-PARTY-NOTICES.txt")
		for _, module := range built.Deps {
			must.Contain(t, notices, module.Path+"@"+module.Version)
		}
		must.Contain(t, must.ReadFile(t, dir, "docs/install.md"), "make dist")
		must.Contain(t, must.ReadFile(t, dir, "completions/_trestle"), "#compdef trestle")
		must.Contain(t, must.ReadFile(t, dir, "completions/trestle.fish"), "complete -c trestle")
		must.Contain(t, must.ReadFile(t, dir, "completions/trestle.ps1"), "Register-ArgumentCompleter")
		wantBashCompletes(t, filepath.Join(dir, "completions/trestle.bash"))
	}

	trestle := filepath.Join(unpacked, name+platforms[0], "trestle")
	wantStatic(t, trestle)
	wantVersion(t, command("/", trestle, "version"), checkout)
	wantDevServes(t, devIn(t, trestle))
}

func TestASecondBuildGivesTheSameBytes(t *testing.T) {
	targets := []string{"dist", "deb", "PLATFORMS=" + platforms[0] + " windows-amd64"}
	first, second := build(t, targets...), build(t, append(targets, "STAGE="+t.TempDir())...)
	must.Contain(t, output(t, command("/", "diff", "--recursive", "--report-identical-files", first, second)), ".deb are identical")
}

// devIn prepares "trestle dev" in a new directory, which is also its home.
func devIn(t *testing.T, trestle string) *exec.Cmd {
	cmd := command(t.TempDir(), trestle, "dev")
	cmd.Env = []string{"HOME=" + cmd.Dir}
	return cmd
}

func wantStatic(t *testing.T, path string) {
	t.Helper()
	file, err := elf.Open(path)
	must.OK(t, err)
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			t.Errorf("%s needs a dynamic linker", path)
		}
	}
}

func wantBashCompletes(t *testing.T, script string) {
	t.Helper()
	must.Contain(t, output(t, command("/", "bash", "-c", `source "$0" && complete -p trestle`, script)), "__start_trestle")
}
