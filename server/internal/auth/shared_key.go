package auth

import "net/url"

// SharedKeyLiteText returns what a REST request signs under SharedKeyLite. SharedKey signs three more lines before it.
// The path is as it was sent, still encoded.
func SharedKeyLiteText(date, account, path string, query url.Values) string {
	var component string
	if query.Has("comp") {
		component = "?comp=" + query.Get("comp")
	}
	return date + "\n/" + account + path + component
}
