// Package tablepb is Trestle's public gRPC API, with the rules that its clients and servers share.
package tablepb

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// The metadata that authenticates a call.
const (
	// AccountHeader names the account.
	AccountHeader = "trestle-account"
	// DateHeader is when the call was signed, in RFC 3339 form. A signature is good for 15 minutes either side of it.
	DateHeader = "trestle-date"
	// SignatureHeader is the result of Sign.
	SignatureHeader = "trestle-signature"
	// SASHeader is a shared access signature, encoded as in a URL's query. It stands in for the date and the signature.
	SASHeader = "trestle-sas"
	// AuthorizationHeader is "Bearer " and a token. It counts only in a call that has neither a signature nor a SAS.
	AuthorizationHeader = "authorization"
)

// signatureVersion keeps these signatures apart from those that the same key makes for REST.
const signatureVersion = "trestle-grpc-v1"

// StringToSign returns the text that authenticates a call. The method is in full, as in
// "/trestle.table.v1.TableService/Write". The table and the date are exactly as sent.
func StringToSign(account, method, table, date string) string {
	return signatureVersion + "\n" + account + "\n" + method + "\n" + table + "\n" + date
}

// Sign returns the signature of text under an account's key, which has been decoded from base64.
func Sign(key []byte, text string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// TableOf returns the table that a request names, or "" if it is of a kind that names none. For a transaction it is as JoinTables.
func TableOf(request any) string {
	switch request := request.(type) {
	case *TransactRequest:
		return tablesOf(request.Items)
	case *ReadTransactionRequest:
		return tablesOf(request.Keys)
	case inTable:
		return request.GetTable()
	default:
		return ""
	}
}

type inTable interface{ GetTable() string }

func tablesOf[T inTable](items []T) string {
	tables := make([]string, min(len(items), MaxTransactionItems))
	for i := range tables {
		tables[i] = items[i].GetTable()
	}
	return JoinTables(tables)
}

// JoinTables returns what a transaction's signature has in place of one table. It reorders tables.
func JoinTables(tables []string) string {
	slices.Sort(tables)
	return strings.Join(slices.Compact(tables), ",")
}
