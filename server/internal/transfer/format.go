// Package transfer moves entities between a table and a file, in memory that does not grow with either, a workbook's strings apart.
// It is the engine of "trestle import" and "trestle export", and its errors name their flags.
package transfer

import (
	"fmt"
	"path/filepath"
	"strings"
)

// Format is a kind of file. One of text may be followed by a compression, as in "csv.gz".
type Format string

const (
	JSONLines Format = "jsonl"
	JSON      Format = "json"
	CSV       Format = "csv"
	// TSV differs from CSV only when it is written, since a reader finds the separator.
	TSV     Format = "tsv"
	Parquet Format = "parquet"
	// XLSX is only read.
	XLSX Format = "xlsx"
)

// FormatNames lists the formats, for help and messages.
const FormatNames = "parquet, xlsx, jsonl, json, csv or tsv, the last four also with .gz or .zst"

var formatsByName = map[string]Format{
	"jsonl": JSONLines, "ndjson": JSONLines, "json": JSON, "csv": CSV, "tsv": TSV, "txt": TSV, "parquet": Parquet, "xlsx": XLSX, "xlsm": XLSX,
}

// IsText reports whether a terminal can show the format.
func (f Format) IsText() bool { return f == JSONLines || f == JSON || f == CSV || f == TSV }

// split returns the format within a compression, and that compression or nil.
func (f Format) split() (Format, *compression) {
	inner, extension := cutCompression(string(f))
	return Format(inner), compressions[extension]
}

// cutCompression takes a compression's extension, with its dot, off a name in lower case.
func cutCompression(name string) (rest, extension string) {
	if extension = filepath.Ext(name); compressions[extension] == nil {
		return name, ""
	}
	return strings.TrimSuffix(name, extension), extension
}

// ParseFormat reads the name of a format of plain text.
func ParseFormat(name string) (Format, error) {
	format := formatsByName[strings.ToLower(name)]
	if !format.IsText() {
		return "", fmt.Errorf("%q is not a format: use jsonl, json, csv or tsv", name)
	}
	return format, nil
}

// FormatOf returns the format that a file's extensions name.
func FormatOf(path string) (Format, error) {
	name, packed := cutCompression(strings.ToLower(path))
	extension := strings.TrimPrefix(filepath.Ext(name), ".")
	switch format, known := formatsByName[extension]; {
	case known && packed != "" && !format.IsText():
		return "", fmt.Errorf("%s has %s after a format that compresses itself: use the file without it", path, packed)
	case known:
		return format + Format(packed), nil
	case extension == "xls" || extension == "xlsb" || extension == "ods" || extension == "numbers":
		return "", fmt.Errorf("%s is a workbook of a kind that is not read: save it as .xlsx or CSV", path)
	default:
		return "", fmt.Errorf("the name %s does not tell a format: give --format %s", path, FormatNames)
	}
}

// FormatFor is [FormatOf], unless a format's name is given. Text is then still compressed as the file's name says.
func FormatFor(path, given string) (Format, error) {
	if given == "" {
		return FormatOf(path)
	}
	name, packed := cutCompression(strings.ToLower(given))
	format, known := formatsByName[name]
	if !known || packed != "" && !format.IsText() {
		return "", fmt.Errorf("%q is not a format: use %s", given, FormatNames)
	}
	if packed == "" && format.IsText() {
		_, packed = cutCompression(strings.ToLower(path))
	}
	return format + Format(packed), nil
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
