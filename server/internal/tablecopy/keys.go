package tablecopy

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	stored "trestle/proto/entity"
	"trestle/server/internal/odata"
)

// keysReader reads a page of keys and Timestamps. Writers are stopped while it runs, so it skims, and its strings share one allocation.
type keysReader struct {
	odata.Skimmer
	text []byte
}

// A span is a string in a keysReader's text.
type span struct {
	start, end int32
	found      bool
}

type keySpans struct{ partition, row, etag, timestamp span }

// parseKeys can derive each ETag from the Timestamp, for an answer that has none.
func parseKeys(answer []byte, derive bool) ([]entity, error) {
	r := keysReader{odata.Skim(answer), make([]byte, 0, len(answer))}
	var rows []keySpans
	for name := range r.Members {
		if string(name) != "value" {
			r.Scalar()
			continue
		}
		rows = make([]keySpans, 0, maxPageSize)
		for range r.Elements {
			row := r.readEntity()
			if derive && !row.etag.found && row.timestamp.found {
				row.etag = r.deriveETag(row.timestamp)
			}
			if !r.Broken() && (!row.partition.found || !row.row.found || row.etag.start == row.etag.end) {
				return nil, errNoKeys
			}
			rows = append(rows, row)
		}
	}
	if rows == nil || !r.Done() {
		return nil, errors.New("the answer is not a list of entities")
	}
	all, entities := string(r.text), make([]entity, len(rows))
	text := func(s span) string { return all[s.start:s.end] }
	for i, row := range rows {
		e := &entities[i]
		e.key, e.etag, e.timestamp = key{text(row.partition), text(row.row)}, text(row.etag), text(row.timestamp)
	}
	return entities, nil
}

func (r *keysReader) readEntity() (row keySpans) {
	for name := range r.Members {
		switch raw := r.Scalar(); string(name) {
		case stored.PartitionKey:
			row.partition = r.keep(raw)
		case stored.RowKey:
			row.row = r.keep(raw)
		case odata.ETagName:
			row.etag = r.keep(raw)
		case stored.Timestamp:
			row.timestamp = r.keep(raw)
		}
	}
	return row
}

// keep finds nothing in a value that is not a valid string.
func (r *keysReader) keep(raw []byte) span {
	text, err := jsontext.AppendUnquote(r.text, raw)
	if err != nil {
		return span{}
	}
	return r.extend(text)
}

func (r *keysReader) extend(text []byte) span {
	s := span{int32(len(r.text)), int32(len(text)), true}
	r.text = text
	return s
}

// deriveETag is [stored.Ticks.ETag], without parsing the time and writing it again.
func (r *keysReader) deriveETag(timestamp span) span {
	text := append(r.text, `W/"datetime'`...) //nolint:gocritic // extend takes it.
	for rest := r.text[timestamp.start:timestamp.end]; ; text = append(text, "%3A"...) {
		part, after, more := bytes.Cut(rest, []byte{':'})
		if text, rest = append(text, part...), after; !more {
			return r.extend(append(text, `'"`...))
		}
	}
}
