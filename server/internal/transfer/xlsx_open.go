package transfer

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	// maxWorkbookBytes bounds a workbook when it is unpacked, which it is in memory.
	maxWorkbookBytes = 512 << 20
	// Beyond freeWorkbookBytes, a workbook that unpacks to more than maxWorkbookRatio times its size is a bomb, as in Apache POI.
	maxWorkbookRatio, freeWorkbookBytes = 100, 16 << 20
)

var errLargeWorkbook = errors.New("the workbook unpacks to more than 512 MiB, or to more than 100 times its size: save the sheet as CSV")

func damagedWorkbook(cause error) error { return damagedError{"an .xlsx workbook", cause} }

func openWorkbook(file *io.SectionReader) (*excelize.File, error) {
	if err := checkArchive(file); err != nil {
		return nil, err
	}
	// With a lower limit for XML, the library would leave users' data unencrypted in temporary files.
	book, err := excelize.OpenReader(file, excelize.Options{RawCellValue: true, UnzipSizeLimit: maxWorkbookBytes, UnzipXMLSizeLimit: maxWorkbookBytes})
	if err != nil {
		return nil, damagedWorkbook(err)
	}
	return book, nil
}

// checkArchive applies the limits, and reads each part for its checksum, which the library disregards.
func checkArchive(file *io.SectionReader) error {
	if file.Size() > maxWorkbookBytes {
		return errLargeWorkbook
	}
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return damagedWorkbook(err)
	}
	room := uint64(min(maxWorkbookBytes, max(freeWorkbookBytes, maxWorkbookRatio*file.Size())))
	for _, part := range archive.File {
		if part.UncompressedSize64 > room {
			return errLargeWorkbook
		}
		room -= part.UncompressedSize64
	}
	for _, part := range archive.File {
		content, err := part.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, content)
		}
		if err != nil {
			return damagedWorkbook(err)
		}
	}
	return nil
}

// chooseSheet returns the sheet that an option names, or else the only one that is shown and has rows, or has the keys too.
func chooseSheet(book *excelize.File, s *schema) (string, error) {
	all := book.GetSheetList()
	if len(all) == 0 {
		return "", damagedWorkbook(errors.New("it has no sheets"))
	}
	if s.Sheet != "" {
		if i := findName(all, s.Sheet); i >= 0 {
			return all[i], nil
		}
		return "", fmt.Errorf("there is no sheet %q: the workbook has %.400s", s.Sheet, fmt.Sprintf("%q", all))
	}
	filled := slices.DeleteFunc(all, func(sheet string) bool {
		rows, err := book.Rows(sheet)
		return err == nil && !rows.Next()
	})
	shown := slices.DeleteFunc(slices.Clone(filled), func(sheet string) bool {
		visible, err := book.GetSheetVisible(sheet)
		return err == nil && !visible
	})
	if len(shown) > 1 {
		shown = slices.DeleteFunc(shown, func(sheet string) bool { return !hasKeys(book, sheet, s) })
	}
	switch names := fmt.Sprintf("%q", filled); {
	case len(filled) == 0:
		return "", errEmpty
	case len(shown) != 1:
		return "", fmt.Errorf("the workbook has the sheets %.400s: choose one with --sheet", names)
	case len(filled) > 1:
		s.note("Of the sheets %.400s, only %q is imported: the others are hidden, or lack the key columns.", names, shown[0])
	}
	return shown[0], nil
}

// hasKeys looks at the top of a sheet for a header. A sheet that cannot be read may have one.
func hasKeys(book *excelize.File, sheet string, s *schema) bool {
	rows, err := book.Rows(sheet)
	for filled := 0; err == nil && filled < headerWithin && rows.Next(); {
		var names []string
		if names, err = rows.Columns(excelize.Options{RawCellValue: true}); len(names) == 0 {
			continue
		}
		if filled++; s.findKeys(names).missing(s) == nil {
			return true
		}
	}
	return err != nil
}

// sheetXML returns the part that holds a sheet, whose name the library knows but does not tell.
func sheetXML(book *excelize.File, sheet string) (content []byte, err error) {
	part := func(name string) []byte {
		content, _ := book.Pkg.Load(name)
		data, _ := content.([]byte)
		return data
	}
	var links struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		}
	}
	if err := xml.Unmarshal(part("xl/_rels/workbook.xml.rels"), &links); err != nil {
		return nil, damagedWorkbook(err)
	}
	for _, listed := range book.WorkBook.Sheets.Sheet {
		for _, link := range links.Relationship {
			if listed.Name != sheet || link.ID != listed.ID {
				continue
			}
			if name, absolute := strings.CutPrefix(link.Target, "/"); absolute {
				return part(name), nil
			}
			return part(path.Join("xl", link.Target)), nil
		}
	}
	return nil, damagedWorkbook(fmt.Errorf("the sheet %q is missing", sheet))
}
