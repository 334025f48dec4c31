package statement

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"tollgate/internal/money"
)

// alipay is the detail file of an Alipay trade bill.
var alipay = layout{
	name: "alipay", zone: china, read: readAlipay,
	needs: [][]string{{"支付宝交易号"}, {"商户订单号"}, {"业务类型"}, {"完成时间"}, {"订单金额（元）"}, {"商家实收（元）"}, {"退款批次号/请求号"}, {"服务费（元）"}},
}

// alipaySummary is in the name of the other file in a bill's zip, which has sums by store.
const alipaySummary = "汇总"

var (
	alipayTypes   = Types{Payment: []string{"交易"}, Refund: []string{"退款"}}
	alipayTrailer = regexp.MustCompile(`^#(交易|退款)合计: ?(\d+)笔.?商家实收\D*?(-?[\d.]+)元`)
	startsAsTime  = regexp.MustCompile(`^\d{4}\D\d\d?\D\d\d? `)
)

func readAlipay(t *table) {
	var (
		kind, at, product            = t.column("业务类型"), t.column("完成时间"), t.column("商品名称")
		order, trade, refund         = t.column("商户订单号"), t.column("支付宝交易号"), t.column("退款批次号/请求号")
		amount, received, serviceFee = t.column("订单金额（元）"), t.column("商家实收（元）"), t.column("服务费（元）")

		kinds            = memo[Kind]{work: alipayTypes.kindOf}
		counts, receipts [Other + 1]int64
		checked          [Other]bool
		row              Row
	)
	for t.next() {
		if t.text(kind) == "" || strings.HasPrefix(t.text(0), "#") {
			note := norm.NFKC.String(trim(strings.Join(t.cells, "")))
			if parts := alipayTrailer.FindStringSubmatch(note); parts != nil {
				of, _ := alipayTypes.kindOf(parts[1])
				count, _ := strconv.ParseInt(parts[2], 10, 64)
				sum, err := money.Parse(parts[3], yuan.decimals)
				if err != nil {
					t.failf("the trailer's sum is %.40q: %w", parts[3], err)
				}
				t.requireTrailer("the count of "+of.String()+"s", count, counts[of], unit{})
				t.requireTrailer("the receipts of "+of.String()+"s", sum, receipts[of], yuan)
				checked[of] = true
			}
			if strings.HasPrefix(note, "#") {
				continue
			}
		}
		if checked[Payment] || checked[Refund] {
			t.failf("there is more after the trailer: %.40q", t.cells[0])
		}
		if last := product; product.exists() && len(t.cells) > len(t.names) { // A comma in the product's name is not quoted.
			for int(last-product) < len(t.cells)-len(t.names) && !startsAsTime.MatchString(t.text(last+1)) {
				last++
			}
			t.cells = slices.Delete(t.cells, int(product), int(last))
		}
		if t.cells = t.cells[:min(len(t.cells), t.width)]; !t.isWhole() { // Nor is one in the remark, which comes last.
			return
		}
		row = Row{
			Kind: kinds.of(t, kind), Reference: t.id(order), ChannelID: t.id(trade), Time: t.time(at),
			Amount: t.amount(amount, yuan), Currency: yuan.code, Fee: -t.amount(serviceFee, yuan), FeeCurrency: yuan.code,
		}
		switch row.Kind {
		case Refund: // A refund has no id of its own at Alipay. With no number of ours, Alipay takes the order's.
			row.Amount = -row.Amount
			if number := t.id(refund); number != "" {
				row.Reference = number
			}
		case Other:
			row.Category = t.category(kind)
		default:
		}
		counts[row.Kind]++
		receipts[row.Kind] += t.amount(received, yuan)
		t.emit(&row)
	}
	if !checked[Payment] || !checked[Refund] {
		t.failf("the bill ends without its trailer (#交易合计 and #退款合计): the file is cut short")
	}
}
