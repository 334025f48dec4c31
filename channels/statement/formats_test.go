package statement

import (
	"strings"
	"testing"
)

var wechatBill = "\ufeff" + edit(`交易时间,微信订单号,商户订单号,交易状态,货币种类,应结订单金额,微信退款单号,商户退款单号,退款金额,退款状态,商品名称,手续费,订单金额,申请退款金额
~2027-01-02 08:00:00,~4200001,~A1,~SUCCESS,~CNY,~90.00,~0,~0,~0.00,~,~"Tea", 5" cups,总交易单数,~0.54000,~100.00,~0.00
~2027-01-02 09：00：00,~4200001,~A1,~REFUND,~CNY,~0.00,~5000001,~R1,~27.00,~PROCESSING,~总交易单数,~-0.16000,~0.00,~30.00
~2027-01-02 10:00:00,~4200002,~A2,~REVOKED,~CNY,~0.00,~0,~0,~5.00,~,~,~0.00000,~0.00,~5.00
总交易单数,应结订单总金额,退款总金额,手续费总金额,订单总金额,申请退款总金额
~3,~90.00,~32.00,~0.38000,~100.00,~35.00
`, "~", "`", "\n", "\r\n")

func TestWechat(t *testing.T) {
	want := []string{
		"payment A1 4200001 succeeded 10000 CNY 54 CNY 2027-01-02 00:00:00",
		"refund R1 5000001 processing 3000 CNY -16 CNY 2027-01-02 01:00:00",
		"other revoked A2 4200002 succeeded -500 CNY 0 CNY 2027-01-02 02:00:00",
	}
	gives(t, "gzip", gzipped(wechatBill), "format: wechat", want...)
	gives(t, "saved by Excel", gbk(edit(wechatBill, "\ufeff", "", "`\"Tea\", 5\" cups,总交易单数", "Tea", "`", "", "申请退款总金额", "申请退款总金额,,,,,,,,")), "", want...)
	refuses(t, edit(wechatBill, "0.54000", "0.55000"), "", "line 6: the trailer gives 手续费总金额 as 0.38, but the rows come to 0.39")
	refuses(t, wechatBill[:strings.LastIndex(wechatBill, "总交易单数")], "", "line 4: the bill ends without its trailer")
	refuses(t, wechatBill[:strings.LastIndex(wechatBill, "`3,")], "", "the trailer has no figures")
	refuses(t, wechatBill+wechatBill, "", "line 7: there is more after the trailer")
	refuses(t, edit(wechatBill, "`4200001", "4.2E+27"), "", "line 2: ")
	refuses(t, wechatBill, "format: stripe", "is a header with the columns")
}

const alipayBill = `#支付宝业务明细查询
#账号：[2088]
支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,订单金额（元）,商家实收（元）,退款批次号/请求号,服务费（元）,备注
2027001	,A1	,交易	,"好"茶,两盒,2027-01-01 23:59:58,2027-01-02 08:00:00,20.00,18.00,	,-0.11,快,一点
2027001	,A1	,退款	,茶,2027-01-01 23:59:58,2027-01-02 09:00:00,-5.00,-4.50,R1	,0.03,
#-----业务明细列表结束-----
#交易合计：1笔，商家实收共18.00元，商家优惠共2.00元
#退款合计：1笔，商家实收退款共-4.50元，商家优惠退款共-0.50元
#导出时间：[2027年01月03日 05:00:00]
`

func TestAlipay(t *testing.T) {
	want := []string{
		"payment A1 2027001 succeeded 2000 CNY 11 CNY 2027-01-02 00:00:00",
		"refund R1 2027001 succeeded 500 CNY -3 CNY 2027-01-02 01:00:00",
	}
	gives(t, "zip", zipped(gbk("2088_业务明细(汇总).csv"), gbk("门店编号,门店名称\n"), gbk("2088_业务明细.csv"), gbk(alipayBill)), "", want...)
	gives(t, "UTF-8", alipayBill, "", want...)
	refuses(t, edit(alipayBill, "共18.00", "共19.00"), "", "line 7: the trailer gives the receipts of payments as 19.00, but the rows come to 18.00")
	refuses(t, edit(alipayBill, "共18.00", "共1.8.0"), "", `line 7: the trailer's sum is "1.8.0"`)
	refuses(t, edit(alipayBill, "退款合计：1", "退款合计：2"), "", "line 8: the trailer gives the count of refunds as 2")
	refuses(t, strings.Split(alipayBill, "#退款")[0], "", "the bill ends without its trailer")
	refuses(t, zipped("汇总.csv", "门店编号"), "", "the zip holds no statement")
}

const stripeReport = `balance_transaction_id,created_utc,currency,gross,fee,net,reporting_category,description,source_id,payment_intent_id,customer_facing_amount,customer_facing_currency,payment_metadata[tollgate_reference],refund_metadata[tollgate_reference]
txn_1,2027-01-02 01:00:00,usd,6.70,0.49,6.21,charge,"Tea, ""green""",ch_1,pi_1,1000,jpy,A1,
txn_2,2027-01-02 02:00:00,usd,-2.01,0.00,-2.01,refund,,re_1,pi_1,-300,jpy,A1,R1
txn_3,2027-01-02 03:00:00,usd,-4.69,15.00,-19.69,dispute,,dp_1,pi_1,-700,jpy,A1,
txn_4,2027-01-02 04:00:00,usd,-0.05,0.00,-0.05,fee,Radar,,,,,,
`

func TestStripe(t *testing.T) {
	gives(t, "itemized", stripeReport, "time_zone: Asia/Tokyo",
		"payment A1 pi_1 succeeded 1000 JPY 49 USD 2027-01-02 01:00:00",
		"refund R1 re_1 succeeded 300 JPY 0 USD 2027-01-02 02:00:00",
		"other dispute A1 dp_1 succeeded -469 USD 1500 USD 2027-01-02 03:00:00",
		"other fee txn_4 succeeded -5 USD 0 USD 2027-01-02 04:00:00")
	refuses(t, stripeReport+"Total,,,9.00,,,,,,,,,,\n", "", "line 6: the total is 9.00, but the rows above come to -0.05")
	refuses(t, edit(stripeReport, "6.70", "7.70"), "", "line 2: net is 6.21, but gross less fee is 7.21")
}

const camtDocument = `<?xml version="1.0" encoding="ISO-8859-1"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.08"><BkToCstmrStmt><Stmt><Acct><Nm>Caf` + "\xe9" + `</Nm></Acct>
<Bal><Tp><CdOrPrtry><Cd>OPBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">5.00</Amt><CdtDbtInd>DBIT</CdtDbtInd></Bal>
<Bal><Tp><CdOrPrtry><Cd>CLBD</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">19.50</Amt><CdtDbtInd>CRDT</CdtDbtInd></Bal>
<Ntry><Amt Ccy="EUR">29.50</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts><Cd>BOOK</Cd></Sts><BookgDt><Dt>2027-01-02</Dt></BookgDt><AcctSvcrRef>B1</AcctSvcrRef><NtryDtls>
  <TxDtls><Refs><EndToEndId>theirs</EndToEndId></Refs><Amt Ccy="EUR">10</Amt><RmtInf><Strd><CdtrRefInf><Ref>A1</Ref></CdtrRefInf></Strd></RmtInf></TxDtls>
  <TxDtls><Refs><AcctSvcrRef>B2</AcctSvcrRef><EndToEndId>NOTPROVIDED</EndToEndId></Refs><Amt Ccy="EUR">20</Amt><RmtInf><Ustrd>A2</Ustrd></RmtInf></TxDtls>
</NtryDtls></Ntry>
<Ntry><Amt Ccy="EUR">3.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><Sts>BOOK</Sts><BookgDt><DtTm>2027-01-02T10:00:00+01:00</DtTm></BookgDt>
  <NtryDtls><TxDtls><Refs><EndToEndId>R1</EndToEndId></Refs></TxDtls></NtryDtls></Ntry>
<Ntry><Amt Ccy="EUR">2.00</Amt><CdtDbtInd>DBIT</CdtDbtInd><RvslInd>true</RvslInd><Sts>BOOK</Sts></Ntry>
<Ntry><Amt Ccy="EUR">7.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>PDNG</Sts></Ntry>
</Stmt></BkToCstmrStmt></Document>`

func TestCamt(t *testing.T) {
	gives(t, "batches", camtDocument, "",
		"payment A1 B1 succeeded 1000 EUR 0 2027-01-02 00:00:00",
		"payment A2 B2 succeeded 2000 EUR 0 2027-01-02 00:00:00",
		"other rest of batch B1 succeeded -50 EUR 0 2027-01-02 00:00:00",
		"refund R1 succeeded 300 EUR 0 2027-01-02 09:00:00",
		"other reversal succeeded -200 EUR 0 1970-01-01 00:00:00",
		"other not booked processing 700 EUR 0 1970-01-01 00:00:00")
	refuses(t, edit(camtDocument, ">3.00", ">4.00"), "", "line 13: the closing balance is 19.50, but the opening one and the booked entries come to 18.50")
	refuses(t, edit(camtDocument, ">3.00", ">3,00"), "", `line 9: the Amt is "3,00"`)
	refuses(t, edit(camtDocument, `"EUR">3.00`, `"USD">3.00`), "", "line 9: this amount is in USD, but others that the balances add up are in EUR")
	refuses(t, edit(camtDocument, "CLBD", "CLAV"), "", "lacks its opening balance")
	refuses(t, strings.Split(camtDocument, "</Stmt>")[0], "", "line 13: the XML is damaged or cut short")
	refuses(t, "<html><body>Sign in</body></html>", "", "this is not a camt.053")
}
