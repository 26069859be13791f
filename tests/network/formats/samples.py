"""One network in every format and dialect. Its parents differ in size, so any wrong order shows."""

from hornbeam.network.model import Network
from hornbeam.network.nodes import Node

ROWS = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6], [0.25, 0.75], [1, 0]]
GARDEN = Network(
    [
        Node("rain", ["yes", "no"], [0.2, 0.8]),
        Node("soil", ["clay", "loam", "sand"], [0.5, 0.3, 0.2]),
        Node("wet", ["yes", "no"], ROWS, parents=["rain", "soil"]),
    ]
)

BIF = """\
network garden {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable soil {
  type discrete [ 3 ] { clay, loam, sand };
}
variable wet {
  type discrete [ 2 ] { yes, no };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( soil ) {
  table 0.5, 0.3, 0.2;
}
probability ( wet | rain, soil ) {
  (no, sand) 1, 0;
  (yes, clay) 0.1, 0.9;
  (no, loam) 0.25, 0.75;
  (yes, sand) 0.3, 0.7;
  (no, clay) 0.4, 0.6;
  (yes, loam) 0.2, 0.8;
}
"""

JAVABAYES = """\
// Bayesian network
network "garden" { //3 variables
  property "see http://example.org; {or not}" ;
}
probability ( "wet" "rain" "soil" ) { /* before its variables; 12 values */
  table .1 .2 .3 .4 25e-2 1. .9 .8 .7 .6 7.5E-1 0 ;
}
variable "rain" { type discrete[2] { "yes" "no" }; property "position = (10, 20)" ; }
variable "soil" { type discrete[3] { "clay" "loam" "sand" }; }
variable "wet" { type discrete[2] { "yes" "no" }; }
probability ( "rain" ) { table 0.2 0.8 ; }
probability ( "soil" ) { table 0.5 0.3 0.2 ; }
"""

LOOSE_BIF = """\
network unknown {
  property width = 5" and no semicolon
  property software aGrUM;
variable rain { type discrete[2] {yes,no}; property weight = None ; }
variable soil {
  property url = http://example.org/soil ;
  type discrete[3] {clay,loam,sand};
  property tags = {'a': 1};
}
variable wet { type discrete[2] {yes,no} }
probability (rain) { default 0.2 0.8; }
probability (soil) { 0.5 0.3 0.2 }
probability (wet|rain,soil) {
  ( yes, clay ) 0.1 0.9; ( yes, loam ) 0.2 0.8;
  default 0.25 0.75;
  ( yes, sand ) 0.3 0.7; ( no, clay ) 0.4 0.6; ( no, sand ) 1 0;
}
}
"""

XMLBIF = """\
<?xml version="1.0"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST VARIABLE TYPE (nature|decision) "nature"> ]>
<BIF VERSION="0.3" xmlns="http://example.org/bif"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME>
  <PROPERTY>position = (10, 20)</PROPERTY></VARIABLE>
<VARIABLE><NAME>soil</NAME><OUTCOME>clay</OUTCOME><OUTCOME>loam</OUTCOME><OUTCOME>sand</OUTCOME></VARIABLE>
<VARIABLE><NAME> wet </NAME><OUTCOME>yes</OUTCOME><OUTCOME><![CDATA[no]]></OUTCOME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>soil</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>soil</GIVEN>
  <TABLE>0.1 0.9 0.2 0.8 0.3 0.7 <!-- no rain --> 0.4 0.6 0.25 0.75 1 0</TABLE></DEFINITION>
</NETWORK></BIF>
"""

OLD_XMLBIF = """\
<?XML VERSION="1.0"?>
<BIF><NETWORK><NAME>garden</NAME>
<VARIABLE><NAME>rain</NAME><TYPE>discrete</TYPE><VALUE>yes</VALUE><VALUE>no</VALUE></VARIABLE>
<VARIABLE><NAME>soil</NAME><VALUE>clay</VALUE><VALUE>loam</VALUE><VALUE>sand</VALUE></VARIABLE>
<VARIABLE><NAME>wet</NAME><VALUE>yes</VALUE><VALUE>no</VALUE></VARIABLE>
<PROBABILITY><FOR>rain</FOR><DEFAULT><TABLE>0.2 0.8</TABLE></DEFAULT></PROBABILITY>
<PROBABILITY><FOR>soil</FOR><ENTRY><TABLE>0.5 0.3 0.2</TABLE></ENTRY></PROBABILITY>
<PROBABILITY><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>soil</GIVEN>
  <TABLE>0.1 0.2 0.3 0.4 0.25 1 0.9 0.8 0.7 0.6 0.75 0</TABLE></PROBABILITY>
</NETWORK></BIF>
"""

XDSL = """\
<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="garden"><nodes>
<cpt id="rain" diagtype="target"><state id="yes" fault="true"/><state id="no"/>
  <probabilities>0.2 0.8</probabilities></cpt>
<cpt id="soil" target="true"><state id="clay" label="Heavy"/><state id="loam"/><state id="sand"/>
  <probabilities>0.5 0.3 0.2</probabilities></cpt>
<cpt id="wet" diagtype="observation"><state id="yes"/><state id="no" default="true"/>
  <parents>rain soil</parents>
  <probabilities>0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.25 0.75 1 0</probabilities></cpt>
</nodes><extensions><genie version="1.0" name="garden"><submodel id="weather">
<node id="rain"><name>Rain today</name><position>0 10 20 30</position></node>
</submodel></genie></extensions></smile>
"""

NET = """\
% 3 nodes
net { name = "garden"; HR_Desc = "100% {text};
on two lines"; }
discrete node rain { label = "Rain today"; position = (10 -20); states = ("yes" "no"); }
node soil { states = (clay loam sand); }
node wet{ states = ("yes" "no"); }
potential (rain |) { data = ( 0.2 0.8 ); }
potential(soil) { model_nodes = (); model_data = (Distribution (5, 3, 2)); data = ( 0.5 0.3 0.2 ); }
potential (wet | rain soil)
{
  data
   = ((( 0.1 0.9 ) % 1 2;
       ( 0.2 0.8 ) ( 0.3 0.7 )) (( 0.4 0.6 ) ( 0.25 0.75 ) ( 1 0 )));
  experience = ((1 2 3) (4 5 6));
}
"""

DNE = """\
// ~->[DNET-1]->~
bnet garden {
comment = "A \\"quoted\\" word; // and \\
    a second line";
visual V1 { nodefont = font {shape= "Arial"; size= 10;}; NodeSet Node {BuiltIn = 1;}; };
node Note { kind = CONSTANT; title = "Text on the page"; };
node rain { kind = NATURE; discrete = TRUE; states = (yes, no); parents = (); probs = (0.2, 0.8);
  title = "Rain \\
     today"; visual V1 { center = (10, 20); link 1 { path = ((1, 2), (3, 4)); }; }; };
node soil { discrete = FALSE; states = (clay, loam, sand); levels = (0, 1, 2, INFINITY);
  probs = (0.5, 0.3, 0.2); belief = (1, 0, 0); };
node wet{ states = (yes, no); parents = (rain, soil);
  probs =
    // yes no       // rain soil ;
    (((0.1, 0.9), (0.2, 0.8), (0.3, 0.7)), ((0.4, 0.6), (0.25, 0.75), (1, 0)));  // no sand ;
  };
ElimOrder = (rain, soil, wet);
};
"""

DSC = """\
trouble network "garden"
service { name: "Gardener"; cost: fix = 48.00; }
node rain { name: "Rain today"; type: discrete[2] = { "yes", "no" }; position: (10, 20); label: hypothesis; }
node soil { type : discrete [ 3 ] = { "clay", "loam", "sand" }; // function: max;
}
node wet { type is discrete[2] choice of { "yes", "no" }; }
probability ( rain ) { 0.2, 0.8; }
probability(soil) { 0.5, 0.3, 0.2; }
probability ( wet | rain, soil ) {
  (1, 2) : 1, 0; (0, 0) : 0.1, 0.9; ("yes", "loam") : 0.2, 0.8; (0, 2) = 0.3, 0.7; (1, 0): 0.4, 0.6;
  default: 0.25, 0.75;
}
partitions { node wet { level 0 parent rain, level 1 state 0 } }
"""

UAI = """\
# rain, soil, wet
BAYES
3
2 3 2
3
3 0 1 2
1 0
1 1

12
 0.1 0.9 0.2 0.8 0.3 0.7
 0.4 0.6 0.25 0.75 1 0
2 0.2 0.8
3 0.5 0.3 0.2
"""

SAMPLES = {
    "bif": BIF,
    "bif-javabayes": JAVABAYES,
    "bif-loose": LOOSE_BIF,
    "xmlbif": XMLBIF,
    "xmlbif-0.2": OLD_XMLBIF,
    "xdsl": XDSL,
    "net": NET,
    "dne": DNE,
    "dsc": DSC,
    "uai": UAI,
}

NOISY_XDSL = """\
<smile><nodes>
<cpt id="a"><state id="x"/><state id="y"/><state id="z"/><probabilities>0.5 0.3 0.2</probabilities></cpt>
<noisymax id="b"><state id="severe"/><state id="mild"/><state id="absent"/><parents>a</parents>
  <strengths>1 2 0</strengths>
  <parameters>0.5 0.5 0  0 0.2 0.8  0 0 1  0 0.5 0.5</parameters></noisymax>
<deterministic id="c"><state id="on"/><state id="off"/><parents>a b</parents>
  <resultingstates>on on off off off off off off off</resultingstates></deterministic>
</nodes></smile>
"""

NOISY_DSC = """\
belief network "causes"
node a { type: discrete[2] = { "ok", "bad" }; }
node b { type: discrete[2] = { "ok", "bad" }; }
node c { type: discrete[2] = { "ok", "bad" }; }
probability(a) { 0.9, 0.1; }
probability(b) { 0.9, 0.1; }
probability(c | a, b) { function: max; (0, 0): 0.9, 0.1; (1, 0): 0.5, 0.5; (0, 1): 0.2, 0.8; }
"""

FUNCTION_DNE = """\
bnet functions {
node a { numstates = 3; probs = (0.5, 0.3, 0.2); };
node b { chance = DETERMIN; states = (on, off); parents = (a); functable = (off, #0, on); };
node c { discrete = FALSE; levels = (0, 5, 10); parents = (a); functable = (10, 4.5, 5); };
node d { levels = (2, 4); statetitles = ("Two", "Four"); parents = (b); functable = (4, 2); };
};
"""
