// Package odata reads and writes the protocol's resource paths and JSON.
//
// [Reader] and [Document] are the format itself, which the server, import, export and copy share. The server's rules
// are built on them in [DecodeEntity] and [Encoder], and its errors are of type *errcode.Error.
package odata

import (
	"net/url"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
)

// Kind is what a path names.
type Kind uint8

// The kinds of resource.
const (
	Service  Kind = iota // /
	Tables               // /Tables
	Table                // /Tables('T')
	Entities             // /T or /T()
	Entity               // /T(PartitionKey='p',RowKey='r')
	Batch                // /$batch
	Changes              // /T/$changes, which Azure lacks
)

const tablesName = "Tables"

// Resource is a parsed path. Whether its table name and keys are legal is not yet known.
type Resource struct {
	Kind                 Kind
	Table                string
	PartitionKey, RowKey string
}

// ParsePath reads a path below an account, still percent-encoded.
func ParsePath(encoded string) (Resource, error) {
	path, err := url.PathUnescape(strings.Trim(encoded, "/"))
	if err != nil {
		return Resource{}, errcode.New(errcode.InvalidURI, "The path is not percent-encoded properly: %v.", err)
	}
	name, arguments, opened := strings.Cut(path, "(")
	arguments, closed := strings.CutSuffix(arguments, ")")
	arguments = strings.Trim(arguments, " ")
	table, isFeed := strings.CutSuffix(path, "/$changes")
	switch {
	case isFeed && !strings.ContainsAny(table, "/("):
		return Resource{Kind: Changes, Table: table}, nil
	case path == "":
		return Resource{Kind: Service}, nil
	case path == "$batch":
		return Resource{Kind: Batch}, nil
	case path == "$metadata":
		return Resource{}, errcode.New(errcode.NotImplemented, "There is no $metadata document.")
	case name == "" || strings.Contains(name, "/") || opened != closed:
		return Resource{}, errcode.New(errcode.InvalidURI, "The path %.200q names no resource.", path)
	case strings.EqualFold(name, tablesName):
		return parseTables(arguments)
	case arguments == "":
		return Resource{Kind: Entities, Table: name}, nil
	}
	partitionKey, rowKey, ok := parseKeys(arguments)
	if !ok {
		return Resource{}, errcode.New(errcode.InvalidInput,
			"An entity is named as (PartitionKey='p',RowKey='r'), with any quote in a key doubled, not as %.200q.", path[len(name):])
	}
	return Resource{Entity, name, partitionKey, rowKey}, nil
}

func parseTables(arguments string) (Resource, error) {
	if arguments == "" {
		return Resource{Kind: Tables}, nil
	}
	name, rest, ok := cutQuoted(strings.TrimPrefix(arguments, "TableName="))
	if !ok || rest != "" {
		return Resource{}, errcode.New(errcode.InvalidInput, "A table is named as Tables('name'), not by %.200q.", arguments)
	}
	return Resource{Kind: Table, Table: name}, nil
}

func parseKeys(arguments string) (partitionKey, rowKey string, ok bool) {
	firstName, first, rest, firstOK := cutArgument(arguments)
	rest, separated := strings.CutPrefix(rest, ",")
	secondName, second, rest, secondOK := cutArgument(rest)
	if !firstOK || !separated || !secondOK || rest != "" {
		return "", "", false
	}
	if firstName == entity.RowKey {
		return second, first, secondName == entity.PartitionKey
	}
	return first, second, firstName == entity.PartitionKey && secondName == entity.RowKey
}

func cutArgument(text string) (name, value, rest string, ok bool) {
	name, rest, _ = strings.Cut(text, "=")
	value, rest, ok = cutQuoted(strings.TrimLeft(rest, " "))
	return strings.Trim(name, " "), value, strings.TrimLeft(rest, " "), ok
}

func cutQuoted(text string) (value, rest string, ok bool) {
	// A doubled quote reads as two quoted runs side by side.
	for rest = text; strings.HasPrefix(rest, "'"); {
		if _, rest, ok = strings.Cut(rest[1:], "'"); !ok {
			break
		}
	}
	if !ok {
		return "", "", false
	}
	return strings.ReplaceAll(text[1:len(text)-len(rest)-1], "''", "'"), rest, true
}

// EntityPath returns the encoded path of an entity, below its account and without a leading slash.
func EntityPath(table, partitionKey, rowKey string) string {
	return table + "(PartitionKey='" + escapeKey(partitionKey) + "',RowKey='" + escapeKey(rowKey) + "')"
}

// TablePath is like EntityPath, for a table.
func TablePath(table string) string { return tablesName + "('" + table + "')" }

func escapeKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(key), "+", "%20"), "%27", "''")
}
