// Package settings reads and writes the protocol's XML: access policies, service properties,
// statistics and the errors of those operations. Every error is an *errcode.Error.
package settings

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"time"

	"trestle/proto/errcode"
)

// ContentType is the media type of every document here.
const ContentType = "application/xml"

// MaxBytes bounds a document that a client sends. The largest valid one is about 5 KiB.
const MaxBytes = 64 << 10

const declaration = `<?xml version="1.0" encoding="utf-8"?>`

func invalid(format string, args ...any) error {
	return errcode.New(errcode.InvalidXMLDocument, format, args...)
}

func decode(body []byte, document any) error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	decoder := xml.NewDecoder(bytes.NewReader(body))
	if err := decoder.Decode(document); err != nil {
		return invalid("The XML cannot be read: %.200s.", err.Error())
	}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return checkShape(xml.NewDecoder(bytes.NewReader(body)), body, "")
		}
		if _, opens := token.(xml.StartElement); opens || err != nil {
			return invalid("The XML goes on after its root element.")
		}
	}
}

func marshal(prefix string, document any) []byte {
	encoded, err := xml.Marshal(document)
	if err != nil {
		panic(err) // Only a type that XML cannot hold does this.
	}
	return append([]byte(prefix), encoded...)
}

func encode(document any) []byte { return marshal("\ufeff"+declaration, document) }

// Statistics returns the statistics of a secondary that was in step with the primary at the given time.
func Statistics(status string, synced time.Time) []byte {
	return encode(struct {
		XMLName      xml.Name `xml:"StorageServiceStats"`
		Status       string   `xml:"GeoReplication>Status"`
		LastSyncTime string   `xml:"GeoReplication>LastSyncTime"`
	}{Status: status, LastSyncTime: synced.UTC().Format(http.TimeFormat)})
}

// Error returns the XML of an error.
func Error(code errcode.Code, text string) []byte {
	type message struct {
		Language string `xml:"xml:lang,attr"`
		Text     string `xml:",chardata"`
	}
	return marshal(declaration, struct {
		XMLName   xml.Name     `xml:"m:error"`
		Namespace string       `xml:"xmlns:m,attr"`
		Code      errcode.Code `xml:"m:code"`
		Message   message      `xml:"m:message"`
	}{Namespace: "http://schemas.microsoft.com/ado/2007/08/dataservices/metadata", Code: code, Message: message{"en-US", text}})
}
