package settings

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"
)

// shape is what an element may hold. An element with none holds only text.
type shape struct{ required, optional, repeated []string }

var metricsShape = shape{required: []string{"Enabled"}, optional: []string{"Version", "IncludeAPIs", "RetentionPolicy"}}

var shapes = map[string]shape{
	"":                         {optional: []string{"SignedIdentifiers", "StorageServiceProperties"}},
	"SignedIdentifiers":        {repeated: []string{"SignedIdentifier"}},
	"SignedIdentifier":         {optional: []string{"Id", "AccessPolicy"}},
	"AccessPolicy":             {optional: []string{"Start", "Expiry", "Permission"}},
	"StorageServiceProperties": {optional: []string{"Logging", "HourMetrics", "MinuteMetrics", "Cors"}},
	"Logging":                  {required: []string{"Version", "Read", "Write", "Delete", "RetentionPolicy"}},
	"HourMetrics":              metricsShape,
	"MinuteMetrics":            metricsShape,
	"RetentionPolicy":          {required: []string{"Enabled"}, optional: []string{"Days"}},
	"Cors":                     {repeated: []string{"CorsRule"}},
	"CorsRule":                 {optional: []string{"AllowedMethods", "AllowedOrigins", "AllowedHeaders", "ExposedHeaders", "MaxAgeInSeconds"}},
}

// If one of these were empty, encoding/xml would read it as false or 0.
var needValues = []string{"Read", "Write", "Delete", "Enabled", "IncludeAPIs", "MaxAgeInSeconds"}

var characterReference = regexp.MustCompile(`&#(x?)([0-9a-fA-F]+);`)

// checkShape reads the content of the element name, and refuses what encoding/xml would overlook or alter.
func checkShape(decoder *xml.Decoder, body []byte, name string) error {
	allowed, hasChildren := shapes[name]
	var seen []string
	hasText := false
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalid("The XML cannot be read: %.200s.", err.Error())
		}
		switch token := token.(type) {
		case xml.CharData:
			if hasText = hasText || len(bytes.TrimSpace(token)) > 0; hasText && hasChildren {
				return invalid("The XML has the text %.40q where only elements may be.", token)
			}
			if err := checkReferences(body[start:decoder.InputOffset()]); err != nil {
				return err
			}
		case xml.StartElement:
			switch child := token.Name.Local; {
			case slices.Contains(allowed.repeated, child):
			case slices.Contains(seen, child):
				return invalid("%s may have only one %s.", name, child)
			case slices.Contains(allowed.required, child) || slices.Contains(allowed.optional, child):
				seen = append(seen, child)
			default:
				return invalid("%s cannot have the element %.40q.", name, child)
			}
			if err := checkShape(decoder, body, token.Name.Local); err != nil {
				return err
			}
		case xml.EndElement:
			for _, child := range allowed.required {
				if !slices.Contains(seen, child) {
					return invalid("%s needs the element %s.", name, child)
				}
			}
			if !hasText && slices.Contains(needValues, name) {
				return invalid("%s needs a value.", name)
			}
			return nil
		}
	}
}

// checkReferences refuses surrogates, which would be read as U+FFFD.
func checkReferences(raw []byte) error {
	if bytes.HasPrefix(raw, []byte("<![CDATA[")) {
		return nil
	}
	for _, match := range characterReference.FindAllSubmatch(raw, -1) {
		base := 10
		if len(match[1]) > 0 {
			base = 16
		}
		if code, err := strconv.ParseInt(string(match[2]), base, 32); err != nil || !utf8.ValidRune(rune(code)) {
			return invalid("The reference %.20q is not a character.", match[0])
		}
	}
	return nil
}
