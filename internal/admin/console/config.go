package console

import (
	"tollgate/internal/admin"
	"tollgate/payments"
)

type configPage struct {
	Processes Part[admin.List[admin.ConfigStatus]]
	Actions   Part[admin.List[payments.ActionView]]
}

func loadConfig(v *visit) any {
	return configPage{get[admin.List[admin.ConfigStatus]](v, "/config"), get[admin.List[payments.ActionView]](v, v.withQuery("/actions", "cursor"))}
}
