package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/version"
)

// setting is where and with what a run was made. What the system does not tell is left empty.
type setting struct {
	Date       string `json:"date"`
	System     string `json:"system"`
	CPU        string `json:"cpu"`
	Cores      int    `json:"cores"`
	Memory     string `json:"memory"`
	FileSystem string `json:"file_system"`
	Commit     string `json:"commit"`
	Go         string `json:"go"`
	Node       string `json:"node"`
	Azurite    string `json:"azurite"`
	Etcd       string `json:"etcd"`
	PostgreSQL string `json:"postgresql"`
}

func (l *lab) describe() setting {
	output := func(program string, args ...string) string {
		text, _ := exec.Command(program, args...).Output()
		return strings.TrimSpace(string(text))
	}
	find := func(path, pattern string) string {
		text, _ := os.ReadFile(path)
		if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
			return string(match[1])
		}
		return ""
	}
	_ = os.MkdirAll(l.data, dataMode) // The first server reports a failure.
	s := setting{
		Date:       time.Now().UTC().Format(time.DateOnly),
		System:     cmp.Or(output("uname", "-srm"), runtime.GOOS),
		CPU:        find("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:      runtime.NumCPU(),
		Memory:     find("/proc/meminfo", `MemTotal:\s*(.*)`),
		FileSystem: output("findmnt", "--noheadings", "--first-only", "--output", "FSTYPE", "--target", l.data),
		Commit:     output("git", "describe", "--always", "--dirty"),
		Go:         runtime.Version(),
		Node:       output("node", "--version"),
		Azurite:    find(filepath.Join(l.azurite, "package.json"), `"version": "(.*)"`),
		Etcd:       version.Version,
	}
	if programs, err := l.findPostgres(); err == nil {
		s.PostgreSQL = regexp.MustCompile(`\d[\w.]*`).FindString(output(filepath.Join(programs, "postgres"), "--version"))
	}
	if s.FileSystem == "tmpfs" {
		fmt.Fprintf(os.Stderr, "Warning: %s is in memory, where an fsync costs nothing. Name a disk with -data.\n", l.data)
	}
	return s
}
