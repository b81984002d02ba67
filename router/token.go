package router

import (
	"context"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// Token says where a query's next page starts. It holds a version and two keys alone, so it works
// on any node and outlives any range, and a forged one can only skip rows.
// Its parts are URL-safe and never empty. The zero Token is the start, or the end, of a query.
type Token struct {
	PartitionKey, RowKey string
}

const (
	tokenVersion   = "1."
	tokenSeparator = "~"
)

// String returns the token as one string, which is empty for the zero Token.
func (t Token) String() string {
	if t == (Token{}) {
		return ""
	}
	return t.PartitionKey + tokenSeparator + t.RowKey
}

// ParseToken undoes String. A malformed token is refused when it is used.
func ParseToken(text string) Token {
	partitionKey, rowKey, _ := strings.Cut(text, tokenSeparator)
	return Token{partitionKey, rowKey}
}

func tokenAt(position []byte) (Token, error) {
	if position == nil {
		return Token{}, nil
	}
	partitionKey, rowKey, err := keys.SplitPosition(position)
	if err != nil {
		return Token{}, errcode.From(err)
	}
	return Token{encodeTokenPart(partitionKey), encodeTokenPart(rowKey)}, nil
}

// keyedPage is page in the order of the keys, with the token that follows it. The plan has already begun at the one before.
func (s *scan) keyedPage(ctx context.Context, _ Token) ([]entity.Row, Token, error) {
	rows, next, err := s.page(ctx)
	if err != nil {
		return nil, Token{}, err
	}
	token, err := tokenAt(next)
	return rows, token, err
}

// position returns where the page starts. A token may leave out its RowKey, as Azure's do.
func (t Token) position() ([]byte, error) {
	if t.PartitionKey == "" && t.RowKey != "" {
		return nil, errcode.New(errcode.InvalidInput, "The continuation token has a RowKey but no PartitionKey.")
	}
	partitionKey, err := decodeTokenPart(t.PartitionKey)
	if err != nil {
		return nil, err
	}
	rowKey, err := decodeTokenPart(t.RowKey)
	return keys.Position(partitionKey, rowKey), err
}

func encodeTokenPart(key string) string {
	return tokenVersion + base64.RawURLEncoding.EncodeToString([]byte(key))
}

func decodeTokenPart(part string) (string, error) {
	if part == "" {
		return "", nil
	}
	encoded, versioned := strings.CutPrefix(part, tokenVersion)
	key, err := base64.RawURLEncoding.DecodeString(encoded)
	if !versioned || err != nil || !utf8.Valid(key) {
		return "", badToken(part)
	}
	return string(key), nil
}

func badToken(text string) error {
	return errcode.New(errcode.InvalidInput, "The continuation token %.80q is not one that this service gave out.", text)
}
