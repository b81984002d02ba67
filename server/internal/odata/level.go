package odata

import (
	"strings"

	"trestle/proto/errcode"
)

// Level is how much metadata an answer carries.
type Level uint8

// The levels.
const (
	NoMetadata Level = iota
	MinimalMetadata
	FullMetadata
)

var contentTypes = [...]string{
	NoMetadata:      "application/json;odata=nometadata;streaming=true;charset=utf-8",
	MinimalMetadata: "application/json;odata=minimalmetadata;streaming=true;charset=utf-8",
	FullMetadata:    "application/json;odata=fullmetadata;streaming=true;charset=utf-8",
}

// ContentType returns the media type of an answer at this level.
func (l Level) ContentType() string { return contentTypes[l] }

// Negotiate picks a level from an Accept header or a $format: the first JSON type listed, or else a wildcard.
func Negotiate(accept string) (Level, error) {
	accept = strings.ToLower(accept)
	acceptsAny := accept == ""
	for choice := range strings.SplitSeq(accept, ",") {
		mediaType, parameters, _ := strings.Cut(choice, ";")
		switch strings.TrimSpace(mediaType) {
		case "application/json", "json":
			if level, ok := levelOf(parameters); ok {
				return level, nil
			}
		case "*/*", "application/*":
			acceptsAny = true
		}
	}
	if acceptsAny {
		return MinimalMetadata, nil
	}
	if err := RefuseAtom(accept); err != nil {
		return MinimalMetadata, err
	}
	return MinimalMetadata, errcode.New(errcode.JSONFormatNotSupported,
		"Ask for application/json with odata=nometadata, minimalmetadata or fullmetadata, not for %.200q.", accept)
}

func levelOf(parameters string) (Level, bool) {
	for parameter := range strings.SplitSeq(parameters, ";") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); {
		case name != "odata":
		case value == "nometadata":
			return NoMetadata, true
		case value == "fullmetadata":
			return FullMetadata, true
		default:
			return MinimalMetadata, value == "minimalmetadata"
		}
	}
	return MinimalMetadata, true
}

// RefuseAtom fails if a media type is Atom or other XML.
func RefuseAtom(mediaType string) error {
	if lower := strings.ToLower(mediaType); strings.Contains(lower, "atom") || strings.Contains(lower, "xml") {
		return errcode.New(errcode.AtomFormatNotSupported, "Tables and entities travel as application/json, not as %.200q.", mediaType)
	}
	return nil
}
