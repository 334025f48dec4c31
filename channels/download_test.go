package channels_test

import (
	"testing"

	"tollgate/channels"
)

func TestStatementLink(t *testing.T) {
	for link, want := range map[string]string{
		"http://bills.channel.example/file?a=1":   "https://bills.channel.example/file?a=1",
		"https://channel.example/file":            "https://channel.example/file",
		"https://proxy.example:8443/file":         "https://proxy.example:8443/file",
		"http://proxy.example:8443/file":          "",
		"https://proxy.example/file":              "",
		"https://notchannel.example/file":         "",
		"https://channel.example.other.example/":  "",
		"https://channel.example@other.example/":  "",
		"https://bills.channel.example:6379/file": "",
		"file:///bill.csv":                        "",
		"":                                        "",
	} {
		if got, err := channels.StatementLink(link, "https://proxy.example:8443/prefix", "channel.example"); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v; want %q", link, got, err, want)
		}
	}
}
