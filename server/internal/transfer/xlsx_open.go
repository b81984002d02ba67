package transfer

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	// maxWorkbookBytes bounds a workbook when it is unpacked, and maxOutlineBytes its list of sheets or its styles.
	maxWorkbookBytes, maxOutlineBytes = 512 << 20, 32 << 20
	// Beyond freeWorkbookBytes, a workbook that unpacks to more than maxWorkbookRatio times its size is a bomb, as in Apache POI.
	maxWorkbookRatio, freeWorkbookBytes = 100, 16 << 20
)

var (
	errLargeWorkbook = errors.New("the workbook unpacks to more than 512 MiB, or to more than 100 times its size: save the sheet as CSV")
	errLargeOutline  = errors.New("the workbook has more than 32 MiB of styles or names: save the sheet as CSV")
)

func damagedWorkbook(cause error) error { return damagedError{"an .xlsx workbook", cause} }

// book is an open workbook. The library reads its outline: the list of sheets, the date system and the styles.
// The cells are streamed here, since the library holds them in memory, gives them without types, and passes over damage.
type book struct {
	ctx context.Context
	// parts goes by names in lower case.
	parts   map[string]*zip.File
	outline *excelize.File
	// links are those of the workbook's main part.
	links   []link
	strings sharedStrings
}

// link leads from one part to another, whose name in the archive is Target.
type link struct {
	ID     string `xml:"Id,attr"`
	Type   string `xml:"Type,attr"`
	Target string `xml:"Target,attr"`
}

func targetOf(links []link, kind string) string {
	if i := slices.IndexFunc(links, func(l link) bool { return path.Base(l.Type) == kind }); i >= 0 {
		return links[i].Target
	}
	return ""
}

func openWorkbook(ctx context.Context, file *io.SectionReader) (_ *book, err error) {
	b := &book{ctx: ctx}
	if b.parts, err = listParts(file); err != nil {
		return nil, err
	}
	top, err := b.linksOf("")
	if err != nil {
		return nil, err
	}
	main := targetOf(top, "officeDocument")
	if b.links, err = b.linksOf(main); err != nil {
		return nil, err
	}
	if err := b.readOutline(main); err != nil {
		return nil, err
	}
	if name := targetOf(b.links, "sharedStrings"); name != "" {
		err = b.readStrings(name)
	}
	return b, err
}

// listParts applies the limits. A part that is longer than the archive says fails when it is read.
func listParts(file *io.SectionReader) (map[string]*zip.File, error) {
	if file.Size() > maxWorkbookBytes {
		return nil, errLargeWorkbook
	}
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, damagedWorkbook(err)
	}
	parts := map[string]*zip.File{}
	room := uint64(min(maxWorkbookBytes, max(freeWorkbookBytes, maxWorkbookRatio*file.Size())))
	for _, part := range archive.File {
		if part.UncompressedSize64 > room {
			return nil, errLargeWorkbook
		}
		room -= part.UncompressedSize64
		parts[strings.ToLower(strings.ReplaceAll(part.Name, `\`, "/"))] = part
	}
	return parts, nil
}

// open returns a part, whose checksum is checked at its end.
func (b *book) open(name string, limit uint64) (io.Reader, error) {
	part := b.parts[strings.ToLower(name)]
	switch {
	case part == nil:
		return nil, damagedWorkbook(fmt.Errorf("it lacks the part %.80q", name))
	case part.UncompressedSize64 > limit:
		return nil, errLargeOutline
	}
	content, err := part.Open()
	if err != nil {
		return nil, damagedWorkbook(err)
	}
	return content, nil
}

// linksOf takes "" for the archive itself.
func (b *book) linksOf(part string) ([]link, error) {
	folder, name := path.Split(part)
	content, err := b.open(folder+"_rels/"+name+".rels", maxOutlineBytes)
	if err != nil {
		return nil, err
	}
	var list struct{ Relationship []link }
	if err := newXMLDecoder(content).Decode(&list); err != nil {
		return nil, damagedWorkbook(err)
	}
	for i, l := range list.Relationship {
		target, absolute := strings.CutPrefix(strings.ReplaceAll(l.Target, `\`, "/"), "/")
		if !absolute {
			target = path.Join(folder, target)
		}
		list.Relationship[i].Target = target
	}
	return list.Relationship, nil
}

// readOutline gives the library a copy of the workbook with no cells. It looks for the styles under one name alone.
func (b *book) readOutline(main string) error {
	var copied bytes.Buffer
	archive := zip.NewWriter(&copied)
	for to, from := range map[string]string{"_rels/.rels": "_rels/.rels", main: main, "xl/styles.xml": targetOf(b.links, "styles")} {
		if from == "" {
			continue
		}
		content, err := b.open(from, maxOutlineBytes)
		if err != nil {
			return err
		}
		part, err := archive.CreateHeader(&zip.FileHeader{Name: to})
		if err == nil {
			_, err = io.Copy(part, content)
		}
		if err != nil {
			return damagedWorkbook(err)
		}
	}
	err := archive.Close()
	if err == nil {
		b.outline, err = excelize.OpenReader(&copied)
	}
	if err != nil {
		return damagedWorkbook(err)
	}
	return nil
}

// listedSheet is a sheet's name, and its part's.
type listedSheet struct {
	name, part string
	hidden     bool
}

func (b *book) sheets() (sheets []listedSheet) {
	targets, taken := map[string]string{}, map[*zip.File]bool{}
	for _, l := range b.links {
		// Sheets that shared a part would each read it, beyond the limit on the workbook's size.
		if part := b.parts[strings.ToLower(l.Target)]; !taken[part] {
			targets[l.ID], taken[part] = l.Target, true
		}
	}
	for _, sheet := range b.outline.WorkBook.Sheets.Sheet {
		sheets = append(sheets, listedSheet{sheet.Name, targets[sheet.ID], sheet.State != "" && sheet.State != "visible"})
	}
	return sheets
}

func namesOf(sheets []listedSheet) (names []string) {
	for _, sheet := range sheets {
		names = append(names, sheet.name)
	}
	return names
}

// chooseSheet returns the sheet that an option names, or else the only one that is shown and has rows, or has the keys too.
func (b *book) chooseSheet(s *schema) (none listedSheet, _ error) {
	all := b.sheets()
	if len(all) == 0 {
		return none, damagedWorkbook(errors.New("it has no sheets"))
	}
	if s.Sheet != "" {
		if i := findName(namesOf(all), s.Sheet); i >= 0 {
			return all[i], nil
		}
		return none, fmt.Errorf("there is no sheet %q: the workbook has %.400s", s.Sheet, fmt.Sprintf("%q", namesOf(all)))
	}
	filled := slices.DeleteFunc(all, func(sheet listedSheet) bool {
		return !b.mayHaveRow(sheet, func([]string) bool { return true })
	})
	shown := slices.DeleteFunc(slices.Clone(filled), func(sheet listedSheet) bool { return sheet.hidden })
	if len(shown) > 1 {
		shown = slices.DeleteFunc(shown, func(sheet listedSheet) bool {
			return !b.mayHaveRow(sheet, func(names []string) bool { return s.findKeys(names).missing(s) == nil })
		})
	}
	switch names := fmt.Sprintf("%q", namesOf(filled)); {
	case len(filled) == 0:
		return none, errEmpty
	case len(shown) != 1:
		return none, fmt.Errorf("the workbook has the sheets %.400s: choose one with --sheet", names)
	case len(filled) > 1:
		s.note("Of the sheets %.400s, only %q is imported: the others are hidden, or lack the key columns.", names, shown[0].name)
	}
	return shown[0], nil
}

// mayHaveRow looks for a row at the top of a sheet. A sheet that cannot be read may have it.
func (b *book) mayHaveRow(sheet listedSheet, wanted func(values []string) bool) bool {
	rows, err := b.rowsOf(sheet)
	for seen := 0; err == nil && seen < headerWithin; seen++ {
		if err = rows.next(); err != nil {
			break
		}
		values := make([]string, len(rows.cells))
		for i, cell := range rows.cells {
			values[i] = cell.value
		}
		if wanted(values) {
			return true
		}
	}
	return err != nil && !errors.Is(err, io.EOF)
}
