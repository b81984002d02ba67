package bench

import (
	"strconv"

	"trestle/proto/entity"
	"trestle/server/internal/odata"
)

// missingNumber stands for a property that is absent or is no Int32. No row is written with it.
const missingNumber = -1

var errNotJSON = wrong("an answer is not the JSON of entities")

// appendRow fills in a template, as no text of a row needs escaping. An odata.Document would add a fifth to a batch's CPU.
func appendRow(dst []byte, row Row) []byte {
	dst = append(append(dst, `{"PartitionKey":"`...), row.Partition...)
	dst = append(append(dst, `","RowKey":"`...), row.Row...)
	dst = strconv.AppendInt(append(dst, `","Bucket":`...), int64(row.Bucket), 10)
	dst = strconv.AppendInt(append(dst, `,"Version":`...), int64(row.Version), 10)
	dst = append(append(dst, `,"Label":"`...), row.Label...)
	dst = append(append(dst, `","Payload@odata.type":"Edm.Binary","Payload":"`...), row.PayloadBase64...)
	return append(dst, `"}`...)
}

func readRow(body []byte, row *Row) error {
	s := odata.Skim(body)
	if skimRow(&s, row); !s.Done() {
		return errNotJSON
	}
	return nil
}

// readRows reads each entity of a page into row, and shows it to visit.
func readRows(body []byte, row *Row, visit func(*Row) error) (count int, err error) {
	s := odata.Skim(body)
	for name := range s.Members {
		if string(name) != "value" {
			s.Scalar()
			continue
		}
		for range s.Elements {
			if skimRow(&s, row); s.Broken() {
				break
			}
			if err := visit(row); err != nil {
				return count, err
			}
			count++
		}
	}
	if !s.Done() {
		return count, errNotJSON
	}
	return count, nil
}

func skimRow(s *odata.Skimmer, row *Row) {
	*row = Row{Bucket: missingNumber, Version: missingNumber}
	for name := range s.Members {
		switch string(name) {
		case entity.PartitionKey:
			row.Partition = string(s.Text())
		case entity.RowKey:
			row.Row = string(s.Text())
		case "Bucket":
			row.Bucket = parseNumber(s.Scalar())
		case "Version":
			row.Version = parseNumber(s.Scalar())
		case "Label":
			row.Label = string(s.Text())
		case "Payload":
			row.PayloadBase64 = s.Text()
		default:
			s.Scalar()
		}
	}
}

func parseNumber(raw []byte) int32 {
	n, err := strconv.ParseInt(string(raw), 10, 32)
	if err != nil {
		return missingNumber
	}
	return int32(n)
}
