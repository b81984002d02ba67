package client

import (
	"encoding/base64"
	"errors"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"trestle/proto/tablepb"
)

// credentialsFunc returns the metadata that authenticates a call, as names and values in turn.
// Being a function, it keeps the key from whatever prints a Client.
type credentialsFunc func(method, table string) []string

func (s settings) credentials() (credentialsFunc, error) {
	account, key, sas := s.account(), s["AccountKey"], s["SharedAccessSignature"]
	switch err := s.checkAccount(); {
	case (key == "") == (sas == ""):
		return nil, errors.New("it needs either an AccountKey or a SharedAccessSignature")
	case err != nil:
		return nil, err
	case key != "":
		return keyCredentials(account, key)
	default:
		return sasCredentials(account, sas)
	}
}

func (s settings) checkAccount() error {
	switch account := s.account(); {
	case account == "":
		return errors.New("it needs an AccountName")
	case !isMetadataWord(account):
		return errors.New("the AccountName must be ASCII, without spaces")
	}
	return nil
}

func isMetadataWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// account falls back on the TableEndpoint's path or host, since Azure leaves the name out of a string with a SAS.
func (s settings) account() string {
	u, err := url.Parse(s["TableEndpoint"])
	if s["AccountName"] != "" || err != nil {
		return s["AccountName"]
	}
	if inPath, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/"); inPath != "" {
		return inPath
	}
	inHost, _, dotted := strings.Cut(u.Hostname(), ".")
	if _, err := netip.ParseAddr(u.Hostname()); err == nil || !dotted {
		return ""
	}
	return inHost
}

func keyCredentials(account, encodedKey string) (credentialsFunc, error) {
	key, err := base64.StdEncoding.DecodeString(encodedKey)
	if err != nil {
		return nil, errors.New("the AccountKey is not base64")
	}
	type signed struct {
		method, table string
		second        int64
		pairs         []string
	}
	var last atomic.Pointer[signed]
	return func(method, table string) []string {
		now := time.Now()
		if s := last.Load(); s != nil && s.second == now.Unix() && s.method == method && s.table == table {
			return s.pairs
		}
		date := now.UTC().Format(time.RFC3339)
		signature := tablepb.Sign(key, tablepb.StringToSign(account, method, table, date))
		pairs := []string{tablepb.AccountHeader, account, tablepb.DateHeader, date, tablepb.SignatureHeader, signature}
		last.Store(&signed{method, table, now.Unix(), pairs})
		return pairs
	}, nil
}

func sasCredentials(account, sas string) (credentialsFunc, error) {
	query, err := url.ParseQuery(strings.TrimPrefix(sas, "?"))
	if err != nil || query.Get("sig") == "" {
		return nil, errors.New("the SharedAccessSignature must be the query of a SAS URL, with its sig")
	}
	// Encoding it afresh leaves only ASCII, which is all that metadata can hold.
	pairs := []string{tablepb.AccountHeader, account, tablepb.SASHeader, query.Encode()}
	return func(string, string) []string { return pairs }, nil
}
