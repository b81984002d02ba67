package transfer

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"trestle/server/internal/odata"
)

// This file knows what other tools leave in the files that they make of a table.

// isETagName covers az's and JavaScript's etag, .NET's and PowerShell's ETag, and OData's odata.etag.
func isETagName(name string) bool {
	before, is := cutSuffixFold(name, "etag")
	return is && (before == "" || strings.EqualFold(strings.TrimPrefix(before, "@"), odata.MetadataPrefix))
}

func isETag(text string) bool { return strings.HasPrefix(text, `W/"datetime'`) }

// dropsETag reports whether a value is its entity's ETag, and no option asks for it.
func (s *schema) dropsETag(c *column, text string) bool {
	drops := isETag(text) && isETagName(c.header) && !s.used[c.header]
	if drops {
		s.note("The file's ETags are not kept, since the table gives its own.")
	}
	return drops
}

// dotNETCollection is what .NET prints in place of an array's or a collection's contents.
var dotNETCollection = regexp.MustCompile(`^System\.(\w+\[\]|Collections\.[\w.]+(\x60\d\[.*\])?|BinaryData)$`)

// checkNotLost refuses what PowerShell's Export-Csv writes for a value that is not a scalar.
func checkNotLost(header, text string) error {
	if !strings.HasPrefix(text, "System.") || !dotNETCollection.MatchString(text) {
		return nil
	}
	lost := "contents"
	if text == "System.Byte[]" {
		lost = "bytes"
	}
	return fmt.Errorf("PowerShell's Export-Csv has lost the %s, and left only %.40q: export with ConvertTo-Json, or give --ignore %q or --type %q",
		lost, text, header, header+"=String")
}

// listedBytes reads bytes as PowerShell, Windows PowerShell and Node.js write them in JSON:
// [1,2], {"value":[1,2],"Count":2} and {"type":"Buffer","data":[1,2]}.
func listedBytes(m odata.Member) (data []byte, ok bool) {
	var listed struct {
		Value []*uint8 `json:"value"`
		Count int
		Type  string   `json:"type"`
		Data  []*uint8 `json:"data"`
	}
	var into any = &listed
	if m.Kind == '[' {
		into = &listed.Value
	}
	if json.Unmarshal([]byte(m.Text), into, json.RejectUnknownMembers(true)) != nil {
		return nil, false
	}
	numbers := listed.Value
	if listed.Type == "Buffer" {
		numbers = listed.Data
	}
	for _, n := range numbers {
		if n == nil {
			return nil, false
		}
		data = append(data, *n)
	}
	return data, numbers != nil
}
