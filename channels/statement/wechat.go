package statement

import (
	"errors"
	"slices"
	"strings"

	"tollgate/internal/clock"
)

var (
	china = clock.MustZone("Asia/Shanghai")
	yuan  = unitOf("CNY")

	// Coupons make the settled amount, the last of each list, lower than the order's. Only old layouts have no other.
	wechatPaid     = []string{"订单金额", "总金额", "应结订单金额"}
	wechatRefunded = []string{"申请退款金额", "退款金额"}
)

// wechat is a WeChat Pay trade bill, in any of its layouts: ALL, SUCCESS, REFUND, and the older ALL.
var wechat = layout{
	name: "wechat", zone: china, read: readWechat,
	needs: [][]string{{"交易时间"}, {"微信订单号"}, {"商户订单号"}, {"交易状态"}, {"货币种类"}, {"手续费"}, wechatPaid},
}

const wechatCount = "总交易单数"

// wechatSums pairs each column that the trailer adds up with the trailer's name for the sum.
var wechatSums = [...]struct{ column, sum []string }{
	{[]string{"应结订单金额", "总金额"}, []string{"应结订单总金额", "总交易额"}},
	{[]string{"退款金额"}, []string{"退款总金额", "总退款金额"}},
	{[]string{"充值券退款金额", "代金券或立减优惠退款金额", "企业红包退款金额"}, []string{"充值券退款总金额", "总代金券或立减优惠退款金额", "总企业红包退款金额"}},
	{[]string{"手续费"}, []string{"手续费总金额"}},
	{[]string{"订单金额"}, []string{"订单总金额"}},
	{[]string{"申请退款金额"}, []string{"申请退款总金额"}},
}

func readWechat(t *table) {
	var (
		at, state, currency, fee         = t.column("交易时间"), t.column("交易状态"), t.column("货币种类"), t.column("手续费")
		order, transaction, paid         = t.column("商户订单号"), t.column("微信订单号"), t.column(wechatPaid...)
		refund, refundID, refunded, fate = t.column("商户退款单号"), t.column("微信退款单号"), t.column(wechatRefunded...), t.column("退款状态")

		states, fates = memo[string]{work: wechatState}, memo[Status]{work: wechatRefundStatus}
		summed        [len(wechatSums)]column
		sums          [len(wechatSums)]int64
		in, count     = yuan, int64(0)
		row           Row
	)
	for i, pair := range wechatSums {
		summed[i] = t.column(pair.column...)
	}
	for nextWechat(t) {
		if slices.Contains(t.cells, wechatCount) && !strings.ContainsAny(t.text(at), "0123456789") {
			checkWechatTrailer(t, count, sums[:], in)
			return
		}
		if !t.isWhole() {
			return
		}
		in, count = t.currency(currency), count+1
		row = Row{Currency: in.code, Fee: t.amount(fee, in), FeeCurrency: in.code, Time: t.time(at)}
		switch word := states.of(t, state); word {
		case "success":
			row.Reference, row.ChannelID, row.Amount = t.id(order), t.id(transaction), t.amount(paid, in)
		case "refund":
			row.Kind, row.Status = Refund, fates.of(t, fate)
			row.Reference, row.ChannelID, row.Amount = t.id(refund), t.id(refundID), t.amount(refunded, in)
		default: // Such as REVOKED.
			row.Kind, row.Category = Other, word
			row.Reference, row.ChannelID, row.Amount = t.id(order), t.id(transaction), t.amountOrZero(paid, in)-t.amountOrZero(refunded, in)
		}
		for i, c := range summed {
			sums[i] += t.amountOrZero(c, in)
		}
		t.emit(&row)
	}
	t.failf("the bill ends without its trailer (%s): the file is cut short", wechatCount)
}

// nextWechat moves to the next row, and takes off the backtick that starts each cell.
func nextWechat(t *table) bool {
	if !t.next() {
		return false
	}
	if len(t.cells) > len(t.names) && strings.HasPrefix(t.text(0), "`") { // A comma in the merchant's text is not quoted.
		t.cells = slices.DeleteFunc(t.cells, func(cell string) bool { return !strings.HasPrefix(trim(cell), "`") })
	}
	for i, cell := range t.cells {
		t.cells[i] = strings.TrimPrefix(trim(cell), "`")
	}
	return true
}

func wechatState(word string) (string, error) {
	if word == "" {
		return "", errors.New("every row needs a state")
	}
	word = fold(word)
	return word, checkID(word) // It may be the row's category.
}

func wechatRefundStatus(word string) (Status, error) {
	switch fold(word) {
	case "success", "":
		return Succeeded, nil
	case "processing", "change", "abnormal": // With the last two the money has left, and not yet reached the payer.
		return Processing, nil
	case "fail", "closed", "refundclose":
		return Failed, nil
	default:
		return Failed, errors.New("it is not a state that a refund is known to have")
	}
}

func checkWechatTrailer(t *table, count int64, sums []int64, in unit) {
	if t.setHeader(keep(t.cells)); !nextWechat(t) || !t.isWhole() {
		t.failf("the trailer has no figures: the file is cut short")
		return
	}
	t.requireTrailer(wechatCount, t.amount(t.column(wechatCount), unit{}), count, unit{})
	for i, pair := range wechatSums {
		if c := t.column(pair.sum...); c.exists() {
			t.requireTrailer(t.names[c], t.amount(c, in), sums[i], in)
		}
	}
	if t.next() {
		t.failf("there is more after the trailer: %.40q", t.cells[0])
	}
}
