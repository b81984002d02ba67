package bench

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// missingNumber stands for a property that is absent or is no Int32. No row is written with it.
const missingNumber = -1

func appendRow(to []byte, row Row) []byte {
	to = appendAll(to, `{"PartitionKey":"`, row.Partition, `","RowKey":"`, row.Row, `","Bucket":`)
	to = append(strconv.AppendInt(to, int64(row.Bucket), 10), `,"Version":`...)
	to = strconv.AppendInt(to, int64(row.Version), 10)
	to = appendAll(to, `,"Label":"`, row.Label, `","Payload@odata.type":"Edm.Binary","Payload":"`)
	return append(append(to, row.PayloadBase64...), `"}`...)
}

func readRow(body []byte, row *Row) error {
	s := scanner{rest: body}
	s.row(row)
	return s.finish()
}

// readRows reads each entity of a page into row, and shows it to visit.
func readRows(body []byte, row *Row, visit func(*Row) error) (count int, err error) {
	s := scanner{rest: body}
	for more := s.open('{', '}'); more; more = s.next('}') {
		if string(s.name()) != "value" {
			s.scalar()
			continue
		}
		for more := s.open('[', ']'); more; more = s.next(']') {
			if s.row(row); s.broken {
				break
			}
			if err := visit(row); err != nil {
				return count, err
			}
			count++
		}
	}
	return count, s.finish()
}

// scanner reads the flat objects of OData's JSON. Most of a page is payloads, which it skips with IndexByte and
// leaves in place. A general decoder looks at each byte in turn, and would take longer than the server does.
type scanner struct {
	rest []byte
	// Once it is broken there is no more input.
	broken bool
}

func (s *scanner) fail() { s.rest, s.broken = nil, true }

func (s *scanner) finish() error {
	if s.skipSpace(); s.broken || len(s.rest) > 0 {
		return wrong("an answer is not the JSON of entities")
	}
	return nil
}

func (s *scanner) skipSpace() {
	for len(s.rest) > 0 && s.rest[0] <= ' ' {
		s.rest = s.rest[1:]
	}
}

func (s *scanner) accept(c byte) bool {
	if s.skipSpace(); len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.fail()
	}
}

// open and next report whether an item of an object or an array follows.
func (s *scanner) open(start, end byte) bool {
	s.expect(start)
	return !s.broken && !s.accept(end)
}

func (s *scanner) next(end byte) bool {
	if s.accept(',') {
		return true
	}
	s.expect(end)
	return false
}

func (s *scanner) row(row *Row) {
	*row = Row{Bucket: missingNumber, Version: missingNumber}
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch string(s.name()) {
		case "PartitionKey":
			row.Partition = string(s.text())
		case "RowKey":
			row.Row = string(s.text())
		case "Bucket":
			row.Bucket = s.number()
		case "Version":
			row.Version = s.number()
		case "Label":
			row.Label = string(s.text())
		case "Payload":
			row.PayloadBase64 = s.text()
		default:
			s.scalar()
		}
	}
}

func (s *scanner) name() []byte {
	name := s.scalar()
	if s.expect(':'); len(name) < 2 || name[0] != '"' {
		s.fail()
		return nil
	}
	return name[1 : len(name)-1]
}

func (s *scanner) number() int32 {
	n, err := strconv.ParseInt(string(s.scalar()), 10, 32)
	if err != nil {
		return missingNumber
	}
	return int32(n)
}

// text returns nil for any value but a string.
func (s *scanner) text() []byte {
	token := s.scalar()
	if len(token) >= 2 && token[0] == '"' && bytes.IndexByte(token, '\\') < 0 {
		return token[1 : len(token)-1]
	}
	var unescaped string
	if json.Unmarshal(token, &unescaped) != nil {
		return nil
	}
	return []byte(unescaped)
}

// scalar returns a string with its quotes, a number, true, false or null.
func (s *scanner) scalar() []byte {
	s.skipSpace()
	end := 0
	if len(s.rest) > 0 && s.rest[0] == '"' {
		end = stringEnd(s.rest)
	} else {
		for end < len(s.rest) && s.rest[end] > ' ' && s.rest[end] != ',' && s.rest[end] != '}' {
			end++
		}
	}
	token := s.rest[:end]
	if s.rest = s.rest[end:]; end == 0 {
		s.fail()
	}
	return token
}

// stringEnd returns the length of the string that text starts with, or 0 if it never ends.
func stringEnd(text []byte) int {
	for end := 1; ; {
		quote := bytes.IndexByte(text[end:], '"')
		if quote < 0 {
			return 0
		}
		end += quote + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}
