"""A scorecard small enough to work out by hand, and applications for it.

    score = 500 + income (missing: 5, under 30,000: 10, else 50) + home (own: 40, else 20)

The baselines are each characteristic's best points.
"""

import tomllib

from scorestream.scoring import build
from scorestream.scoring.config import to_config

CONFIG = """
[policy]
decline_at_or_below = {cutoff}
refer_at_or_below = {refer}

[reasons]
income = "Level of income"
home = "Type of residence"
{more}
"""


def pmml(high_income_points=50, income="income"):
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary>
  <DataField name="{income}" optype="continuous" dataType="double"/>
  <DataField name="home" optype="categorical" dataType="string"/>
</DataDictionary>
<Scorecard functionName="regression" initialScore="500">
  <MiningSchema><MiningField name="{income}"/><MiningField name="home"/></MiningSchema>
  <Characteristics>
    <Characteristic name="income" reasonCode="income" baselineScore="{high_income_points}">
      <Attribute partialScore="5">
        <SimplePredicate field="{income}" operator="isMissing"/></Attribute>
      <Attribute partialScore="10">
        <SimplePredicate field="{income}" operator="lessThan" value="30000"/></Attribute>
      <Attribute partialScore="{high_income_points}"><True/></Attribute>
    </Characteristic>
    <Characteristic name="home" reasonCode="home" baselineScore="40">
      <Attribute partialScore="40">
        <SimplePredicate field="home" operator="equal" value="own"/></Attribute>
      <Attribute partialScore="20"><True/></Attribute>
    </Characteristic>
  </Characteristics>
</Scorecard></PMML>""".encode()


def toml(cutoff=540, more=""):
    return CONFIG.format(cutoff=cutoff, refer=cutoff + 15, more=more)


def card(cutoff=540, more="", **shape):
    """By default 530 is declined, 550 referred, and 570 and 590 approved."""
    return build(pmml(**shape), to_config(tomllib.loads(toml(cutoff, more))))


def application(number, income=20_000, home="rent", model="loan", **more):
    """By default a decline: 530 points, with the reasons income (40) and home (20)."""
    return {
        "event_id": f"e{number}",
        "application_id": f"A{number}",
        "model": model,
        "features": {"income": income, "home": home},
        **more,
    }


FRAUD_CONFIG = """
[policy]
refer_at_or_above = 30
decline_at_or_above = 70

[reasons]
devices = "Number of applications from the same device"

[languages.es.reasons]
devices = "Número de solicitudes desde el mismo dispositivo"
"""


def fraud_pmml():
    """Scores 0 for one device, 40 (refer) for two, and 90 (decline) for more."""
    return b"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary><DataField name="devices" optype="continuous" dataType="integer"/></DataDictionary>
<Scorecard functionName="regression" reasonCodeAlgorithm="pointsAbove">
  <MiningSchema><MiningField name="devices"/></MiningSchema>
  <Characteristics>
    <Characteristic name="devices" reasonCode="devices" baselineScore="0">
      <Attribute partialScore="90">
        <SimplePredicate field="devices" operator="greaterThan" value="2"/></Attribute>
      <Attribute partialScore="40">
        <SimplePredicate field="devices" operator="equal" value="2"/></Attribute>
      <Attribute partialScore="0"><True/></Attribute>
    </Characteristic>
  </Characteristics>
</Scorecard></PMML>"""


def fraud_card(config=FRAUD_CONFIG):
    return build(fraud_pmml(), to_config(tomllib.loads(config)))


LENDING_POLICY = """
affordability = "Payments are high in relation to income"
amount_requested = "The amount requested is high in relation to income"

[grades]
A = 580
B = 400

[values]
debt_ratio = "payment / (income / 12)"

[[policy.rules]]
when = "debt_ratio > 0.4"
outcome = "decline"
code = "affordability"

[offer]
requested = "amount"
code = "amount_requested"
limit = "min(35000, 0.25 * income)"
apr = { A = 9.9, B = 14.9 }
"""


def lending_policy(more=LENDING_POLICY, sample=None):
    """The card with a rule, an offer and the fraud card. It approves `APPROVED` at 15,000."""
    return build(
        pmml(), to_config(tomllib.loads(toml(more=more))), sample, cards={"fraud": fraud_card()}
    )


APPROVED = {"income": 60_000, "home": "own", "payment": 500, "amount": 10_000, "devices": 1}
