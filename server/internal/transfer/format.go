// Package transfer moves entities between a table and a file, in memory that does not grow with either.
// It is the engine of "trestle import" and "trestle export", and its errors name their flags.
package transfer

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Format is a kind of file.
type Format string

const (
	JSONLines Format = "jsonl"
	JSON      Format = "json"
	CSV       Format = "csv"
	// TSV differs from CSV only when it is written, since a reader finds the separator.
	TSV Format = "tsv"
)

var formatsByName = map[string]Format{"jsonl": JSONLines, "ndjson": JSONLines, "json": JSON, "csv": CSV, "tsv": TSV, "txt": TSV}

// ParseFormat reads a format's name, or an extension without its dot.
func ParseFormat(name string) (Format, error) {
	format, known := formatsByName[strings.ToLower(name)]
	if !known {
		return "", fmt.Errorf("%q is not a format: use jsonl, json, csv or tsv", name)
	}
	return format, nil
}

// FormatOf returns the format that a file's extension names.
func FormatOf(path string) (Format, error) {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	switch format, known := formatsByName[extension]; {
	case known:
		return format, nil
	case extension == "xlsx" || extension == "xls" || extension == "ods":
		return "", fmt.Errorf("%s is a workbook: use CSV, which any spreadsheet opens and saves", path)
	default:
		return "", fmt.Errorf("the name %s does not tell a format: give --format jsonl, json, csv or tsv", path)
	}
}

// TableOf returns a file's name without its folder and its format's extensions, and reports whether the name is one to import.
// Hidden files are not, nor is the lock file that Excel keeps beside an open workbook.
func TableOf(path string) (table string, format Format, importable bool) {
	name := filepath.Base(path)
	format, err := FormatOf(name)
	if err != nil || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") {
		return "", "", false
	}
	for range strings.SplitSeq(string(format), ".") {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name, format, true
}
