package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// The Makefile reads this line, to name the image, the package and the archives.
const version = "0.2.0"

// The Makefile sets these, since Go records no commit in a git worktree, or where GOFLAGS has -buildvcs=false.
var commit, modified string

func describeBuild() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s (%s) %s %s/%s", version, describeSource(commit, modified, build.Settings), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// describeSource prefers what Go recorded, which it does only in a plain "go build" or "go install".
func describeSource(commit, modified string, recorded []debug.BuildSetting) string {
	for _, setting := range recorded {
		switch setting.Key {
		case "vcs.revision":
			commit = setting.Value
		case "vcs.modified":
			modified = setting.Value
		}
	}
	switch {
	case commit == "":
		return "commit unknown"
	case modified == "true":
		return fmt.Sprintf("commit %.12s, modified", commit)
	default:
		return fmt.Sprintf("commit %.12s", commit)
	}
}
